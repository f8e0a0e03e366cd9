"""Walking a video's bytes, and releasing each stretch only after its key frames have been scored."""

import re
import time
from bisect import bisect_right
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from typing import Protocol

from hearthgate.content.containers import CLUSTER, TS_PACKET_BYTES, UNIT_STARTS, read_box
from hearthgate.filtering.video.audio_segments import is_audio
from hearthgate.filtering.video.buffer import VideoBuffer
from hearthgate.policy.scans import Sample
from hearthgate.scan.video import Layout, UnreadableVideo, VideoReader

MAX_TOP_LEVEL_BOXES = 16
HEADER_STEP_BYTES = 2**16
# A transport stream is scored in stretches, each with the end of the last, in case a key frame was cut.
TS_STRETCH_BYTES, TS_OVERLAP_BYTES, TS_STRETCH_SECONDS = 2**21, 2**20, 1.0

_SIGNATURE_BYTES = 16

ReadAt = Callable[[int, int], Awaitable[bytes]]
"""Fetches so many bytes of the same file from a position."""


class Watcher(Protocol):
    def see(self, samples: list[Sample]) -> None:
        """Raises if the video is to stop."""

    def found(self, layout: Layout) -> None: ...

    def heard_audio(self) -> None:
        """There is no picture in what has come so far, so nothing should wait for a verdict."""

    def likely_layouts(self, container: str) -> list[Layout]:
        """Video headers for a segment that has none of its own, the likeliest first."""


@dataclass(slots=True)
class VideoWalk:
    container: str
    source: VideoBuffer
    read_at: ReadAt
    reader: VideoReader
    watcher: Watcher
    layout: Layout | None = None
    _latest: float | None = None

    async def pieces(self) -> AsyncIterator[bytes]:
        """Ends early if the rest of the source holds no frames."""
        walk = {"mp4": self._mp4, "matroska": self._webm, "mpegts": self._transport_stream}[self.container]
        async for cleared in walk():
            async for piece in self.source.flow(cleared):
                yield piece

    # Each walk yields the position up to which the source is cleared, and goes on once it has got there.

    async def _mp4(self) -> AsyncIterator[int]:
        source = self.source
        if source.position:
            self.layout = self.layout or await self._fetch_index(0)
            if self.layout and not self.layout.header:
                async for cleared in self._by_index():
                    yield cleared
                return
            if self._is_audio:
                return
            yield await self._join_midway()
        while box := read_box(await source.peek(16)):
            end = source.position + box.size
            if box.type == b"moof":
                yield await self._clear_unit(await self._fragment_size())
                continue
            if box.type == b"moov":
                with await source.view(box.size) as header:
                    is_whole = len(header) == box.size
                    self.layout = await (
                        self._learn(header) if is_whole else self._fetch_index(source.position)
                    )
                yield end
                continue
            if box.type == b"mdat":
                self.layout = self.layout or await self._fetch_index(end)
                if self.layout is None:
                    raise UnreadableVideo("its index is missing")
            async for cleared in self._by_index(end):
                yield cleared
        async for cleared in self._by_index():  # a player trusts the index, whatever has become of the boxes
            yield cleared

    async def _fragment_size(self) -> int:
        size = 0
        while box := read_box(await self.source.peek(16, size)):
            size += box.size
            if box.type == b"mdat":
                break
        return size

    async def _by_index(self, until: int = 2**63) -> AsyncIterator[int]:
        if layout := self.layout:
            source, keys = self.source, layout.keys
            passed = bisect_right(keys, source.position, key=lambda each: each.position + each.size)
            for key in keys[passed:]:
                yield min(key.position, until)
                if source.position >= until or not await source.peek(1):
                    return
                with await source.view(key.size if source.position == key.position else 0) as held:
                    is_cut = len(held) < key.size  # by the range
                    packet = await self.read_at(key.position, key.size) if is_cut else held
                    self._see(await self.reader.key_frame(layout, key, packet))
        yield until

    async def _fetch_index(self, position: int) -> Layout | None:
        """Hop from box to box. None if there is no index to be found, and so nothing to play."""
        for _ in range(MAX_TOP_LEVEL_BOXES):
            box = read_box(await self.read_at(position, 16))
            if box is None or box.type == b"moof":
                return None
            if box.type == b"moov":
                return await self._learn(await self.read_at(position, box.size))
            position += box.size
        raise UnreadableVideo("its index cannot be found")

    async def _webm(self) -> AsyncIterator[int]:
        source, cluster = self.source, UNIT_STARTS["matroska"]
        if source.position:
            self.layout = self.layout or await self._fetch_header()
            if self._is_audio:
                return
            yield await self._join_midway()
        elif await source.peek(4) != CLUSTER:
            size = await source.find(cluster)
            with await source.view(size) as header:
                self.layout = await (self._fetch_header() if self._is_cut(size) else self._learn(header))
            yield size
        while await source.peek(1) and not self._is_audio:
            yield await self._clear_unit(await source.find(cluster, 1))

    async def _fetch_header(self) -> Layout | None:
        size = HEADER_STEP_BYTES
        while (
            not (found := UNIT_STARTS["matroska"].search(start := await self.read_at(0, size)))
            and len(start) == size
        ):
            size *= 4
        header = memoryview(start)[: found.start() if found else None]
        return await self._learn(header) if header else None

    async def _join_midway(self) -> int:
        """A range that starts inside a fragment or a cluster is judged with the part that went before."""
        source, unit_start = self.source, UNIT_STARTS[self.container]
        position, reach = source.position, HEADER_STEP_BYTES
        with await source.view(await source.find(unit_start)) as rest:
            while rest:
                before = memoryview(await self.read_at(max(0, position - reach), min(position, reach)))
                if (start := _last_start(unit_start, before, rest)) is not None:
                    await self._judge(before[start:], rest)
                if start is not None or reach >= position:
                    break
                reach *= 4
            return position + len(rest)

    async def _transport_stream(self) -> AsyncIterator[int]:
        source = self.source
        overlap = min(source.position, TS_OVERLAP_BYTES)
        before = await self.read_at(source.position - overlap, overlap) if overlap else b""
        while await source.peek(1):
            deadline = time.monotonic() + TS_STRETCH_SECONDS
            while len(source.held) < TS_STRETCH_BYTES and not source.ended and time.monotonic() < deadline:
                await source.fill(len(source.held) + 1)
            stretch = before + source.held
            self._see(await self.reader.unit("mpegts", [stretch], self._latest, cut=not source.ended))
            self.watcher.heard_audio()
            before = stretch[-TS_OVERLAP_BYTES // TS_PACKET_BYTES * TS_PACKET_BYTES :]
            yield source.position + len(source.held)

    @property
    def _is_audio(self) -> bool:
        return self.layout is not None and not self.layout.tracks

    def _is_cut(self, size: int) -> bool:
        """Whether the next so many bytes end where the range does, and not where the file does."""
        return self.source.is_part and self.source.ended and len(self.source.held) <= size

    async def _learn(self, header: bytes | memoryview) -> Layout:
        layout = await self.reader.layout(self.container, header)
        self.watcher.found(layout)
        return layout

    async def _clear_unit(self, size: int) -> int:
        with await self.source.view(size) as unit:
            await self._judge(b"", unit)
        return self.source.position + size

    async def _judge(self, before: bytes | memoryview, ahead: memoryview) -> None:
        """A fragment or a cluster, of which the first part may have gone before this range."""
        if self.layout is None and is_audio(self.container, b"".join((before, ahead))):
            self.watcher.heard_audio()
            return
        layouts = [self.layout] if self.layout else self.watcher.likely_layouts(self.container)
        cut, strict = self._is_cut(len(ahead)), len(layouts) > 1
        why = "its initialisation segment has not been seen"
        for layout in layouts:
            try:
                parts = (layout.header, before, ahead)
                self._see(await self.reader.unit(self.container, parts, self._latest, cut=cut, strict=strict))
            except UnreadableVideo as error:
                why = str(error)
            else:
                return
        raise UnreadableVideo(why)

    def _see(self, samples: list[Sample]) -> None:
        if samples:
            self._latest = samples[-1].time
            self.watcher.see(samples)


def _last_start(unit_start: re.Pattern[bytes], before: memoryview, rest: memoryview) -> int | None:
    seam = max(0, len(before) - _SIGNATURE_BYTES)
    if found := unit_start.search(b"".join((before[seam:], rest[:_SIGNATURE_BYTES]))):
        return seam + found.start()
    return max((each.start() for each in unit_start.finditer(before)), default=None)
