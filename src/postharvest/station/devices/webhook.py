"""Send alarms to a webhook: one message for each kind, repeated until it is taken."""

import asyncio
import hashlib
from collections.abc import Mapping
from typing import Any

import httpx

from postharvest.language import speaking, tr
from postharvest.station.alarm_book import Alarm, AlarmBook, grouped
from postharvest.station.barn import Barn, Site

FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 1.0, 120.0
NAMES_IN_TEXT = 10


class Webhook:
    def __init__(
        self, site: Site, book: AlarmBook, barns: Mapping[str, Barn], client: httpx.AsyncClient
    ) -> None:
        self._site, self._book, self._barns, self._client = site, book, barns, client
        self.problem = ""
        self.failures = 0

    def _payload(self, alarms: list[Alarm], news: str) -> dict[str, Any]:
        settings, first = self._site.settings, alarms[0]
        with speaking(settings.language):
            entries = [
                {
                    "id": alarm.id,
                    "barn": alarm.barn or None,
                    "barn_name": self._barns[alarm.barn].name if alarm.barn in self._barns else settings.name,
                    "raised": self._site.clock.local(alarm.raised).isoformat(timespec="seconds"),
                    "message": alarm.message.text(settings.unit),
                }
                for alarm in alarms
            ]
            names = list(dict.fromkeys(str(entry["barn_name"]) for entry in entries))
            shown = ", ".join(names[:NAMES_IN_TEXT]) + (
                f" ... ({len(names)})" if len(names) > NAMES_IN_TEXT else ""
            )
            text = f"{tr(first.title)}: {shown}"
            text = (
                f"{text}. {entries[0]['message']}" if news == "raised" else tr("Cleared. {alarm}", alarm=text)
            )
        return {
            "id": hashlib.sha256(" ".join([news, *(alarm.id for alarm in alarms)]).encode()).hexdigest()[:16],
            "station": settings.name,
            "event": news,
            "kind": first.kind,
            "level": first.level,
            "text": text,
            "alarms": entries,
        }

    async def _send_owed(self, address: str) -> bool:
        for news in ("raised", "cleared"):
            for group in grouped(alarm for alarm in self._book.unsent.values() if alarm.unsent == news):
                try:
                    async with self._client.stream(
                        "POST", address, json=self._payload(group, news)
                    ) as response:
                        self.problem = "" if response.is_success else f"HTTP {response.status_code}"
                except httpx.HTTPError as error:
                    self.problem = type(
                        error
                    ).__name__  # its text may hold the address, which may hold a token
                if self.problem:
                    return False
                for alarm in group:
                    self._book.sent(alarm, news)
        return True

    async def deliver(self, address: str) -> None:
        """Wait a moment for other barns to be hit by the same cause, then send until nothing is owed."""
        if not self._book.unsent:
            return
        await asyncio.sleep(self._site.settings.alarms.group_seconds)
        while not await self._send_owed(address):
            self.failures += 1
            await asyncio.sleep(
                min(FIRST_RETRY_SECONDS * 2 ** min(self.failures - 1, 10), LONGEST_RETRY_SECONDS)
            )
        self.failures = 0
