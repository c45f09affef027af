"""What every route needs: the station, who is asking, and in which unit."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated

from fastapi import Depends, HTTPException, Request

from postharvest.curing.messages import Unit
from postharvest.language import tr
from postharvest.station.barn import Barn
from postharvest.station.credentials import Holder
from postharvest.station.station import Station
from postharvest.station.storage import queries, tables
from postharvest.station.storage.queries import Record


@dataclass(frozen=True)
class Visit:
    request: Request
    station: Station
    holder: Holder | None
    unit: Unit

    @property
    def who(self) -> str:
        assert self.holder is not None  # the guard has seen to it
        return self.holder.name

    def barn(self, barn_id: str) -> Barn:
        if barn_id not in self.station.barns:
            raise HTTPException(404, tr("There is no barn with the id {id}.", id=barn_id))
        return self.station.barns[barn_id]

    async def cure(self, cure_id: str) -> Record:
        cure = await self.station.store.read(queries.one, tables.cures, {"id": cure_id})
        if not cure:
            raise HTTPException(404, tr("There is no such cure."))
        return cure

    def local(self, seconds: float) -> datetime:
        return self.station.clock.local(seconds)


async def _visit(request: Request) -> Visit:
    return Visit(request, request.app.state.station, request.state.holder, request.state.unit)


Visitor = Annotated[Visit, Depends(_visit)]
