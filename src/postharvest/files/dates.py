"""Dates and times as people type them, in cells and in file names."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import numpy as np

from postharvest.files.cells import is_blank
from postharvest.files.numbers import Reading, Readings, gather

EPOCH = datetime(1970, 1, 1)
ORDERS = frozenset(["dmy", "mdy", "ymd"])

_MONTHS = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
]
_WEEKDAY = re.compile(
    r"\(?(\b(mon|tues?|wed(nes)?|thu(rs)?|fri|sat(ur)?|sun)(day)?\b|(星期|周)[一二三四五六日天])\)?,?"
)
_CLOCK = re.compile(
    r"(?:[ t_,]+|(?<=[日号]))(?:at )?(?P<before>上午|下午|凌晨|早上|中午|晚上)? ?(?P<hour>\d{1,2})"
    r"(?:[:时点h](?:(?P<minute>\d{1,2})分?(?::?(?P<second>\d{1,2}(?:[.,]\d+)?)秒?)?)?|(?= ?[ap]\.?m))"
    r" ?(?P<after>[ap]\.?m\.?|上午|下午)? ?(?P<zone>z|utc|gmt)? ?(?P<offset>[+-]\d{1,2}(?::?\d\d)?)?$"
)
_ISO = re.compile(r"[12]\d{3}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d)?)?", re.ASCII)
_YEAR_FIRST = re.compile(r"(\d{4}) ?[-/.:年_] ?(\d{1,2}) ?[-/.:月_] ?(\d{1,2}) ?[日号.]?")
_YEAR_UNSURE = re.compile(r"(\d{1,2})[-/.] ?(\d{1,2})[-/.] ?(\d{4}|\d{1,2})(?![\d./-])")
_COMPACT = re.compile(r"((?:19|20)\d\d)(\d\d)(\d\d)(?:[ t_-]?(\d\d)(\d\d)(\d\d)?)?")
_DURATION = re.compile(r"(?:(\d+) days?,? )?(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?")
_IN_NAME = re.compile(
    r"(?<!\d)((?:19|20)\d\d)(?:(\d\d)(\d\d)|[-_.年](\d\d?)[-_.月](\d\d?)日?)"
    r"(?:(?:[ t_-]| at )?(\d\d)(?P<mark>[-_.:h时点]?)(\d\d)(?:(?:(?P=mark)|[m分])(\d\d)(?:\d{3})?)?)?(?!\d)",
    re.IGNORECASE,
)
_HOW = "Type it year first, such as 2024-02-01 14:30."


def hours_since_1970(moment: datetime) -> float:
    return (moment - (EPOCH.replace(tzinfo=UTC) if moment.tzinfo else EPOCH)).total_seconds() / 3600


def moment_at(hours: float) -> datetime:
    """The reverse of `hours_since_1970`, to the second."""
    return EPOCH + timedelta(seconds=round(hours * 3600))


def _year(digits: str) -> int:
    return int(digits) if len(digits) == 4 else 2000 + int(digits) - 100 * (int(digits) >= 70)


def _days_by_order(parts: Sequence[str]) -> dict[str, datetime]:
    days = {}
    for order in ORDERS:
        year, month, day = (parts[order.index(letter)] for letter in "ymd")
        if len(year) > 1:
            with suppress(ValueError):
                days[order] = datetime(_year(year), int(month), int(day))
    return days


def settle_orders(texts: Sequence[str]) -> frozenset[str]:
    """The orders of day, month and year that fit every date like 01/02/2024 in a column."""
    orders = ORDERS
    for parts in {match.groups() for match in map(_YEAR_UNSURE.match, texts) if match}:
        orders &= frozenset(_days_by_order(parts)) or ORDERS
    return orders


def _day(text: str, orders: frozenset[str]) -> datetime | str | None:
    if match := _YEAR_FIRST.fullmatch(text):
        return datetime(int(match[1]), int(match[2]), int(match[3]))
    if match := _YEAR_UNSURE.fullmatch(text):
        possible = _days_by_order(match.groups())
        if not possible:
            raise ValueError(text)
        days = sorted({day for order, day in possible.items() if order in orders})
        if not days:
            return f"is in a column where some dates put the day first and others the month. {_HOW}"
        if len(days) > 1:
            return f"could be {' or '.join(f'{day.day} {day:%B %Y}' for day in days)}. {_HOW}"
        return days[0]
    words = re.findall(r"[a-z]+|\d+", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", text))
    figures = [word for word in words if word.isdigit()]
    months = [n for word in words for n, name in enumerate(_MONTHS, 1) if word[2:] and name.startswith(word)]
    if len(words) == 3 and len(figures) == 2 and months:
        day, year = figures[::-1] if len(figures[0]) == 4 else figures
        return datetime(_year(year), months[0], int(day))
    return None


def _with_clock(day: datetime, clock: re.Match[str]) -> datetime:
    hour, minute = int(clock["hour"]), int(clock["minute"] or 0)
    second = float((clock["second"] or "0").replace(",", "."))
    half = clock["before"] or clock["after"]
    if hour > 24 or minute > 59 or second >= 61:
        raise ValueError(clock[0])
    if half == "晚上" and hour == 12:
        hour = 24
    elif half and hour <= 12 and not (half == "中午" and hour >= 10):
        hour = hour % 12 + (12 if half[0] in "p下中晚" else 0)
    moment = day + timedelta(hours=hour, minutes=minute, seconds=second)
    if offset := clock["offset"]:
        digits = offset[1:].replace(":", "")
        hours, minutes = (digits, "0") if len(digits) <= 2 else (digits[:-2], digits[-2:])
        zone = datetime.strptime(f"{offset[0]}{hours:0>2}{minutes:0>2}", "%z").tzinfo
        return moment.replace(tzinfo=zone)
    return moment.replace(tzinfo=UTC) if clock["zone"] else moment


def read_date(text: str, orders: frozenset[str] = ORDERS) -> datetime | str | None:
    """The moment that tidied text names; or why it is a bad date; or None if it is no date at all."""
    if text[4:5] == text[7:8] == "-" and text[10:11] in " T":
        with suppress(ValueError):
            return datetime.fromisoformat(text)
    text = text.lower()
    if compact := _COMPACT.fullmatch(text):
        return _from_parts(compact.groups())
    text = _WEEKDAY.sub("", text).strip()
    clock = _CLOCK.search(text) if len(text) < 80 else None
    try:
        day = _day(text[: clock.start()].strip() if clock else text, orders)
        return _with_clock(day, clock) if clock and isinstance(day, datetime) else day
    except (ValueError, OverflowError):
        return f"is not a day and time that exists. {_HOW}"


def _from_parts(parts: Sequence[str | None]) -> datetime | None:
    year, month, day, hour, minute, second = (int(part or 0) for part in parts)
    try:
        return datetime(year, month, day, hour, minute, second)
    except ValueError:
        return None


def read_logged_times(texts: Sequence[str]) -> Readings | None:
    """A quick `read_times` for a column that is all in ISO form, as loggers write it. None for any other."""
    if texts and all(map(_ISO.fullmatch, texts)):
        with suppress(ValueError):
            return Readings(np.array(texts, "datetime64[s]").astype(np.int64) / 3600, {})
    return None


def read_times(texts: Sequence[str], orders: frozenset[str]) -> Readings | None:
    """Read a column of dates as hours since 1970. None if the column holds no date."""
    moments = [None if is_blank(text) else read_date(text, orders) for text in texts]
    dated = [text for text, moment in zip(texts, moments, strict=True) if moment is not None]
    # One serial number among many may spell a date by chance.
    if not dated or (all(map(str.isdigit, dated)) and 2 * len(dated) <= sum(map(str.isdigit, texts))):
        return None
    zoned = any(isinstance(moment, datetime) and moment.tzinfo for moment in moments)
    readings = []
    for text, moment in zip(texts, moments, strict=True):
        if isinstance(moment, datetime) and zoned and not moment.tzinfo:
            moment = "has no time zone, while other cells have one. Give one in every cell or in none."
        if isinstance(moment, datetime):
            readings.append(Reading(hours_since_1970(moment)))
        else:
            problem = "" if is_blank(text) else moment or f"is not a date, as other cells are. {_HOW}"
            readings.append(Reading(math.nan, problem))
    return gather(readings)


def read_durations(texts: Sequence[str]) -> Readings | None:
    """Read a column of running times such as 36:30 as hours. None if the column holds none."""
    matches = [_DURATION.fullmatch(text) for text in texts]
    spans = [[float(part or 0) for part in match.groups()] if match else None for match in matches]
    hours = [span[0] * 24 + span[1] + span[2] / 60 + span[3] / 3600 if span else math.nan for span in spans]
    if not any(matches):
        return None
    # Times of day start again at midnight, so they cannot order a cure.
    running = any(value >= 24 for value in hours) or any(match and match[1] for match in matches)
    problem = (
        "is neither a full date nor a count of hours. Type the date too (2024-02-01 14:30), or hours (14.5)."
    )
    readings = [
        Reading(value)
        if is_blank(text) or (running and not math.isnan(value))
        else Reading(math.nan, problem)
        for text, value in zip(texts, hours, strict=True)
    ]
    return gather(readings)


def time_in_name(name: str) -> tuple[datetime, bool] | None:
    """The date in a file name such as cam1_20240801_143000.jpg, and whether it gives the time of day."""
    for match in _IN_NAME.finditer(name):
        year, month, day, short_month, short_day, hour, _, minute, second = match.groups()
        date = [year, month or short_month, day or short_day]
        if hour and (moment := _from_parts([*date, hour, minute, second])):
            return moment, True
        if moment := _from_parts([*date, None, None, None]):
            return moment, False
    return None


def without_time(name: str) -> str:
    return _IN_NAME.sub("", name)
