"""The station file. Whatever is wrong with it is refused at start, with the key named."""

from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar, get_args
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    InstanceOf,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from postharvest.curing.air import EXAMPLE_PERIODS, AirPeriod
from postharvest.curing.fields import CAPITAL, LOWER_CASE, Count, Number, Strict
from postharvest.curing.messages import Unit
from postharvest.curing.schedule import Schedule
from postharvest.curing.schedule_file import EXAMPLE, read_schedule
from postharvest.errors import InputError
from postharvest.files.settings import read_toml
from postharvest.language import Language
from postharvest.station.devices.registers import RegisterMap

EXAMPLES = Path(__file__).parent / "examples"
Mode = Literal["watch", "approve", "auto"]
Checked = TypeVar("Checked", bound=BaseModel)


def _beside_the_file(path: Path, info: ValidationInfo) -> Path:
    if any(character < " " for character in str(path)):  # as TOML makes of "D:\barn"
        raise ValueError("write a path with backslashes in single quotes, as in 'D:\\barn'")
    return Path((info.context or {}).get("folder", "."), path).absolute()


def _must_exist(path: Path) -> Path:
    if not path.is_file():
        raise ValueError(f"there is no file {path}")
    return path


def _web_address(text: str) -> str:
    parts = urlsplit(text)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or " " in text:
        raise ValueError("write a whole address that starts with http:// or https://")
    return text


def whole_number_as_text(value: Any) -> Any:
    return str(value) if type(value) is int else value


def _once(kind: str, source: Any, info: ValidationInfo) -> Any:
    """Read a file that another key names. Barns that share it share the result."""
    if not isinstance(source, str):
        raise ValueError("write a file's name in quotes")
    context = info.context if info.context is not None else {}
    if (kind, source) not in context:
        path = _beside_the_file(Path(source), info)
        if kind == "map":
            context[kind, source] = validated(RegisterMap, read_toml(path), path)
        else:
            context[kind, source] = read_schedule(source if source == EXAMPLE else path)
    return context[kind, source]


Place = Annotated[Path, AfterValidator(_beside_the_file)]
File = Annotated[Place, AfterValidator(_must_exist)]
WebAddress = Annotated[str, AfterValidator(_web_address)]
Name = Annotated[str, BeforeValidator(whole_number_as_text), Field(max_length=80)]


class Wire(Strict):
    """How to reach one Modbus device: `address` for TCP, or `serial` for RTU."""

    address: str | None = None
    serial: str | None = None
    device: Count = Field(1, ge=1, le=255)  # 0 would address every device on the line
    framing: Annotated[Literal["tcp", "rtu"], LOWER_CASE] = "tcp"
    baud: Count = Field(9600, ge=300)
    parity: Annotated[Literal["N", "E", "O"], CAPITAL] = "N"
    stop_bits: Count = Field(1, ge=1, le=2)
    timeout_seconds: Number = Field(1.0, ge=0.05, le=30)
    connections: Count = Field(4, ge=1, le=32)

    @field_validator("address")
    @classmethod
    def _host_and_port(cls, address: str) -> str:
        try:
            parts = urlsplit(f"//{address}")
            valid = parts.hostname and parts.port != 0 and not parts.path and address.isascii()
        except ValueError:
            valid = False
        if not valid or " " in address:
            raise ValueError('write a host and its port, as in "192.168.1.21:502"')
        return address

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if bool(self.address) == bool(self.serial):
            raise ValueError("give either `address` (Modbus TCP) or `serial` (Modbus RTU)")
        return self

    @property
    def host_and_port(self) -> tuple[str, int]:
        parts = urlsplit(f"//{self.address}")
        return parts.hostname or "", parts.port or 502

    @property
    def place(self) -> str:
        return self.serial or "{}:{}".format(*self.host_and_port)


class ControllerSettings(Wire):
    map: RegisterMap

    @field_validator("map", mode="before")
    @classmethod
    def _read_map(cls, source: Any, info: ValidationInfo) -> Any:
        return source if isinstance(source, RegisterMap) else _once("map", source, info)


class SirenSettings(Wire):
    coil: Count = Field(ge=0, le=0xFFFF)
    level: Annotated[Literal["warning", "critical"], LOWER_CASE] = "critical"


class AlarmSettings(Strict):
    band_c: Number = Field(2.0, gt=0, le=10)
    wait_minutes: Number = Field(15.0, ge=0, le=240)
    overrun_hours: Number = Field(1.0, ge=0)
    silent_minutes: Number = Field(10.0, gt=0)
    group_seconds: Number = Field(10.0, ge=0, le=600)
    webhook: WebAddress | None = None
    siren: SirenSettings | None = None


class CameraSettings(Strict):
    url: WebAddress | None = None
    folder: Place | None = None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.url is None) == (self.folder is None):
            raise ValueError("give either `url` (a snapshot address) or `folder`")
        if self.folder and not self.folder.is_dir():
            raise ValueError(f"`folder` {self.folder} does not exist. Create it, or correct the name")
        return self


class ModelPaths(Strict):
    moisture: File | None = None
    stage: File | None = None
    schedule: File | None = None


class BarnSettings(Strict):
    id: Name
    name: Name = ""
    kind: Annotated[Literal["flue", "air"], LOWER_CASE] = "flue"
    mode: Annotated[Mode, LOWER_CASE] = "watch"
    schedule: InstanceOf[Schedule] = Field(EXAMPLE, validate_default=True)
    controller: ControllerSettings | None = None
    camera: CameraSettings | None = None
    models: ModelPaths = ModelPaths()
    inputs: dict[str, str | float] = Field(default_factory=dict)

    @field_validator("id")
    @classmethod
    def _fits_an_address(cls, name: str) -> str:
        if not 0 < len(name) <= 40 or not name.replace("-", "").replace("_", "").isalnum():
            raise ValueError("use up to 40 letters, digits, - and _ here, and `name` for anything else")
        return name

    @field_validator("schedule", mode="before")
    @classmethod
    def _read_schedule(cls, source: Any, info: ValidationInfo) -> Any:
        return source if isinstance(source, Schedule) else _once("schedule", source, info)

    @model_validator(mode="after")
    def _can_do_it(self) -> Self:
        if self.mode != "watch" and not self.writable:
            raise ValueError(
                f'`mode` "{self.mode}" needs a flue barn whose controller\'s map has a [program]'
            )
        layout = self.controller.map.program if self.controller and self.kind == "flue" else None
        if layout and layout.stages < len(self.schedule.stages):
            raise ValueError(
                f"`schedule` has {len(self.schedule.stages)} stages, `controller.map` only {layout.stages}"
            )
        return self

    @property
    def writable(self) -> bool:
        return self.kind == "flue" and self.controller is not None and self.controller.map.writable


class Settings(Strict):
    name: Name = "postharvest"
    data: Place = Field(Path("station-data"), validate_default=True)
    database: str | None = None
    host: str = Field("127.0.0.1", min_length=1)
    port: Count = Field(8765, ge=0, le=65535)
    certificate: File | None = None
    private_key: File | None = None
    language: Annotated[Language, LOWER_CASE] = "en"
    unit: Annotated[Unit, CAPITAL] = "C"
    altitude_m: Number = Field(0.0, ge=-500, le=5000)
    poll_seconds: Number = Field(10.0, ge=0.05, le=600)
    frame_minutes: Number = Field(5.0, gt=0, le=60)
    upload_mb: Number | None = Field(None, gt=0, le=200)
    reserve_mb: Number = Field(200.0, ge=0)
    keep_frames_days: Number | None = Field(None, ge=1)
    models: ModelPaths = ModelPaths()
    alarms: AlarmSettings = AlarmSettings()
    air_period: tuple[AirPeriod, ...] = Field(EXAMPLE_PERIODS, min_length=1)
    barn: list[BarnSettings] = Field(min_length=1)

    @property
    def most_frame_bytes(self) -> int:
        return int(1e6 * (self.upload_mb or 25))

    @property
    def most_leaf_bytes(self) -> int:
        """By default, room for two photos from a 200-megapixel phone."""
        return int(1e6 * (self.upload_mb or 150))

    @field_validator("database")
    @classmethod
    def _postgres(cls, address: str) -> str:
        parts = urlsplit(address)
        if parts.scheme not in ("postgresql", "postgres", "postgresql+psycopg") or parts.port == 0:
            raise ValueError("write postgresql://user@host/name, or leave it out to use SQLite in `data`")
        return address

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.certificate is None) != (self.private_key is None):
            raise ValueError("give `certificate` and `private_key` together")
        taken: dict[object, int] = {}
        lines: dict[str, dict[str, Any]] = {}
        for number, barn in enumerate(self.barn, 1):
            if (first := taken.setdefault(barn.id.casefold(), number)) != number:
                raise ValueError(f"barn {number}: `id` {barn.id!r} is also that of barn {first}")
            if (wire := barn.controller) is None:
                continue
            if (first := taken.setdefault((wire.place, wire.device), number)) != number:
                raise ValueError(
                    f"barn {number}: `controller.device` {wire.device} is also that of barn {first}"
                )
            line = wire.model_dump(include=set(Wire.model_fields) - {"address", "device"})
            for key, value in lines.setdefault(wire.place, line).items():
                if line[key] != value:
                    raise ValueError(
                        f"barn {number}: `controller.{key}` differs from the others on {wire.place}"
                    )
        return self


def _keys_at(kind: Any, place: tuple[int | str, ...]) -> list[str]:
    """The keys allowed in the table at this place."""
    if not (isinstance(kind, type) and issubclass(kind, BaseModel)):
        return next((keys for inner in get_args(kind) if (keys := _keys_at(inner, place))), [])
    for index, part in enumerate(place):
        if part in kind.model_fields:
            return _keys_at(kind.model_fields[str(part)].annotation, place[index + 1 :])
    return list(kind.model_fields)


def validated(kind: type[Checked], written: dict[str, Any], path: Path) -> Checked:
    try:
        return kind.model_validate(written, context={"folder": path.parent})
    except ValidationError as error:
        # A misspelt key also shows up as a missing one; the misspelling says more.
        fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        place = fault["loc"]
        key = "".join(f" {part + 1}, " if isinstance(part, int) else f".{part}" for part in place)
        key = key.replace(", .", ", ").strip(" .,")
        if fault["type"] == "extra_forbidden":
            keys = _keys_at(kind, place[:-1])
            nearest = get_close_matches(str(place[-1]).lower(), keys, n=1)
            hint = f"Did you mean `{nearest[0]}`?" if nearest else f"The keys there are {', '.join(keys)}."
            if place[-1] not in keys and place[-1] in kind.model_fields:
                hint = "Move it above the first [table] of the file."
            raise InputError(f"{path.name}: {key} is not a known key. {hint}") from error
        if place == ("barn",):
            raise InputError(f"{path.name}: barn is needed once for each barn, written [[barn]].") from error
        problem = "missing" if fault["type"] == "missing" else fault["msg"].removeprefix("Value error, ")
        raise InputError(f"{path.name}: {key + ': ' if key else ''}{problem.rstrip('.')}.") from error


def read_settings(path: Path) -> Settings:
    return validated(Settings, read_toml(path), path)
