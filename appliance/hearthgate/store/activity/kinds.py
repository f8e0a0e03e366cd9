"""The kinds of line. They are apart from the writer, so that reading the log need not import asyncio."""

from enum import StrEnum


class ActivityKind(StrEnum):
    """What a line is about. The values are stored in the log, and printed."""

    LOOKUP = "name"
    """A DNS lookup."""
    CONNECTION = "connection"
    REQUEST = "request"
    PICTURE = "picture"
    VIDEO = "video"
    DOCUMENT = "document"
    INTERCEPTION_FAILURE = "breakage"


class Source(StrEnum):
    """What the log's `upstream` column holds for a lookup that no server answered just then."""

    CACHE = "cache"
    STALE = "stale"
    """An expired answer stood in, because no fresh one could be had."""
    LOCAL = "local"
    BLOCKED = "blocked"
    NONE = "none"
    """The lookup failed."""
