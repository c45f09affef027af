"""The tables. Times are station seconds (see `clock.py`). A change here needs a migration."""

from sqlalchemy import JSON, BigInteger, Boolean, Column, Double, Index, Integer, MetaData, Table, Text

metadata = MetaData()

# Documents that are rewritten whole: each barn's state, and the clock's mark.
states = Table(
    "states",
    metadata,
    Column("key", Text, primary_key=True),
    Column("value", JSON, nullable=False),
)

credentials = Table(
    "credentials",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("name", Text, nullable=False, unique=True),
    Column("role", Text, nullable=False),
    Column("barn", Text),
)

cures = Table(
    "cures",
    metadata,
    Column("id", Text, primary_key=True),
    Column("barn", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("simulated", Boolean, nullable=False),
    Column("started", Double, nullable=False),
    Column("ended", Double),
    Column("outcome", Text),
    Column("reason", Text),
    Column("plan", JSON, nullable=False),
    Index("cures_by_barn", "barn", "started"),
)

# Every reading as it came. `key` is the sender's name for it, which makes sending twice harmless.
readings = Table(
    "readings",
    metadata,
    Column("barn", Text, primary_key=True),
    Column("time", Double, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("data", JSON, nullable=False),
    Column("marks", JSON(none_as_null=True)),
    sqlite_with_rowid=False,
)
_posted = readings.c.key != ""
Index(
    "readings_by_key",
    readings.c.barn,
    readings.c.key,
    unique=True,
    sqlite_where=_posted,
    postgresql_where=_posted,
)

# The first good reading of every ten minutes, for each set of channels. Charts, advice and exports read
# this, so they take the same time however long the station has run.
trend = Table(
    "trend",
    metadata,
    Column("barn", Text, primary_key=True),
    Column("slot", BigInteger, primary_key=True),
    Column("channels", BigInteger, primary_key=True),
    Column("data", JSON, nullable=False),
    sqlite_with_rowid=False,
)

frames = Table(
    "frames",
    metadata,
    Column("barn", Text, primary_key=True),
    Column("digest", Text, primary_key=True),
    Column("time", Double, nullable=False),
    Column("file", Text),  # empty once the retention rule has removed it
    Column("flags", JSON, nullable=False),
    Column("stage", Text),
    Index("frames_by_time", "barn", "time"),
)

leaves = Table(
    "leaves",
    metadata,
    Column("barn", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("time", Double, nullable=False),
    Column("who", Text, nullable=False),
    Column("value", Double, nullable=False),
    Column("low", Double),
    Column("high", Double),
    Column("unit", Text, nullable=False),
    Column("source", Text, nullable=False),
    Index("leaves_by_time", "barn", "time"),
)

events = Table(
    "events",
    metadata,
    Column("id", Text, primary_key=True),
    Column("barn", Text, nullable=False),
    Column("cure", Text),
    Column("time", Double, nullable=False),
    Column("kind", Text, nullable=False),
    Column("who", Text, nullable=False),
    Column("messages", JSON, nullable=False),
    Column("data", JSON, nullable=False),
    Index("events_by_time", "barn", "time"),
)

writes = Table(
    "writes",
    metadata,
    Column("id", Text, primary_key=True),
    Column("barn", Text, nullable=False),
    Column("time", Double, nullable=False),
    Column("who", Text, nullable=False),
    Column("why", JSON, nullable=False),
    Column("stage", Integer, nullable=False),
    Column("setting", Text, nullable=False),
    Column("before", Double, nullable=False),
    Column("value", Double, nullable=False),
    Column("read_back", Double),
    Column("status", Text, nullable=False),
    Index("writes_by_time", "barn", "time"),
)

alarms = Table(
    "alarms",
    metadata,
    Column("id", Text, primary_key=True),
    Column("barn", Text, nullable=False),  # empty for the station's own
    Column("kind", Text, nullable=False),
    Column("part", Text, nullable=False),
    Column("message", JSON, nullable=False),
    Column("raised", Double, nullable=False),
    Column("cleared", Double),
    Column("acknowledged", Double),
    Column("acknowledged_by", Text),
    Column("unsent", Text, nullable=False),  # what the webhook is still owed: "raised", "cleared" or nothing
    Index("alarms_by_barn", "barn", "raised"),
    Index("alarms_by_clearing", "cleared"),
    Index("alarms_by_unsent", "unsent"),
)
