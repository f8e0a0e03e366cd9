"""What is remembered of a video between a device's requests for its ranges and segments."""

import re
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import SequenceMatcher

from cachetools import TTLCache

from hearthgate.policy.decisions import Decision
from hearthgate.policy.video import Sample
from hearthgate.policy.zones import Zone
from hearthgate.scan.video import Layout

REMEMBERED_VIDEOS = 2000
REMEMBER_SECONDS = 4 * 3600
REMEMBERED_LAYOUT_BYTES = 32 * 2**20
HEADERS_A_HOST, HEADERS_TRIED = 32, 4
RECENT_SAMPLES = 8

# The last number in a name, or any short one: a long one before it is likelier to be the video's own.
_COUNTER = re.compile(r"(?<!\d)(?:\d{1,4}(?!\d)|\d+(?=\D*(?:\.\w+)?$))")
_PER_SEGMENT = re.compile(r"[\d.-]+|.{20,}")

Viewer = tuple[int, str]
"""A device, and the host that it fetches from."""


@dataclass(slots=True)
class VideoSession:
    """One device's watching of one video, over all its ranges or segments."""

    samples: deque[Sample] = field(default_factory=lambda: deque(maxlen=RECENT_SAMPLES))
    stopped: tuple[Zone, Decision] | None = None


class VideoSessions:
    def __init__(self) -> None:
        self._viewings: TTLCache[int, VideoSession] = TTLCache(REMEMBERED_VIDEOS, REMEMBER_SECONDS)
        self._layouts: TTLCache[tuple[Viewer, str], Layout] = TTLCache(
            REMEMBERED_LAYOUT_BYTES,
            REMEMBER_SECONDS,
            getsizeof=lambda each: 4096 + len(each.header) + 200 * len(each.keys),
        )

    def viewing(self, key: int) -> VideoSession:
        return self._viewings.setdefault(key, VideoSession())

    def layout(self, viewer: Viewer, file: str) -> Layout | None:
        """A file is named by its address, a space and its length."""
        return self._layouts.get((viewer, file))

    def keep_layout(self, viewer: Viewer, file: str, layout: Layout) -> None:
        with suppress(ValueError):  # it is larger than the cache, and will be fetched again
            self._layouts[viewer, file] = layout

    def likely_layouts(self, viewer: Viewer, container: str, segment: str) -> list[Layout]:
        """The video headers whose addresses are most like a segment's, the likeliest and newest first."""
        layouts = self._layouts
        mine = [(key[1], layouts[key]) for key in layouts if key[0] == viewer]
        fitting = [
            (file, each) for file, each in mine if each.container == container and each.header and each.tracks
        ]
        ranked = sorted(fitting[-HEADERS_A_HOST:], key=lambda each: _similarity(each[0], segment))[::-1]
        if ranked:
            self.keep_layout(viewer, *ranked[0])  # so that it lasts as long as a live stream does
        return [layout for _, layout in ranked[:HEADERS_TRIED]]


def _similarity(file: str, segment: str) -> float:
    (file_path, _, file_query), (path, _, query) = (
        file.rpartition(" ")[0].partition("?"),
        segment.partition("?"),
    )
    same_query = bool(query) and file_query == query
    return SequenceMatcher(None, file_path[-200:], path[-200:]).ratio() + same_query / 10


def stream_name(target: str) -> str:
    """What the addresses of one stream's segments have in common: all but their counters and tokens."""
    path, _, query = target.partition("?")
    folder, _, name = path.rpartition("/")
    lasting = [each for each in query.split("&") if not _PER_SEGMENT.fullmatch(each.partition("=")[2])]
    return f"{folder}/{_COUNTER.sub('#', name)}?{'&'.join(lasting)}"
