"""Walking a video's bytes, and releasing each stretch only after its key frames have been scored."""

import time
from bisect import bisect_right
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from typing import Protocol

from hearthgate.content.audio_segments import is_audio
from hearthgate.content.containers import (
    CLUSTER,
    TS_PACKET_BYTES,
    UNIT_STARTS,
    Source,
    read_box,
)
from hearthgate.policy.video import Sample
from hearthgate.scan.video import Layout, UnreadableVideo, VideoReader

MAX_TOP_LEVEL_BOXES = 16
HEADER_STEP_BYTES = 2**16
# A transport stream is scored in stretches, each with the end of the last, in case a key frame was cut.
TS_STRETCH_BYTES, TS_OVERLAP_BYTES, TS_STRETCH_SECONDS = 2**21, 2**20, 1.0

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
    source: Source
    read_at: ReadAt
    reader: VideoReader
    watcher: Watcher
    layout: Layout | None = None
    _latest: float | None = None

    async def pieces(self) -> AsyncIterator[bytes]:
        walk = {"mp4": self._mp4, "matroska": self._webm, "mpegts": self._transport_stream}[self.container]
        async for piece in walk():
            yield piece
        async for piece in self.source.flow():
            yield piece

    async def _mp4(self) -> AsyncIterator[bytes]:
        source = self.source
        if source.position:
            self.layout = self.layout or await self._fetch_index(0)
            if self.layout and not self.layout.header:
                async for piece in self._by_index(self.layout):
                    yield piece
                return
            if self.layout and not self.layout.tracks:
                return
            yield await self._join_midway()
        while box := read_box(await source.peek(16)):
            if box.type == b"moof":
                yield await self._take_unit(await self._fragment_size())
            elif box.type == b"moov":
                header = await source.peek(box.size)
                is_whole = len(header) == box.size
                self.layout = await (self._learn(header) if is_whole else self._fetch_index(source.position))
                yield await source.take(box.size)
            else:
                end = source.position + box.size
                if box.type == b"mdat":
                    self.layout = self.layout or await self._fetch_index(end)
                    if self.layout is None:
                        raise UnreadableVideo("its index is missing")
                async for piece in self._by_index(self.layout, end) if self.layout else source.flow(end):
                    yield piece
        if self.layout:  # a player trusts the index, whatever has become of the boxes
            async for piece in self._by_index(self.layout):
                yield piece

    async def _fragment_size(self) -> int:
        size = 0
        while box := read_box(await self.source.peek(16, size)):
            size += box.size
            if box.type == b"mdat":
                break
        return size

    async def _by_index(self, layout: Layout, until: int = 2**63) -> AsyncIterator[bytes]:
        source, keys = self.source, layout.keys
        for key in keys[bisect_right(keys, source.position, key=lambda each: each.position + each.size) :]:
            async for piece in source.flow(min(key.position, until)):
                yield piece
            if source.position >= until or not await source.peek(1):
                return
            packet = await source.peek(key.size) if source.position == key.position else b""
            if len(packet) < key.size:  # the range cuts through it
                packet = await self.read_at(key.position, key.size)
            self._see(await self.reader.key_frame(layout, key, packet))
        async for piece in source.flow(until):
            yield piece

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

    async def _webm(self) -> AsyncIterator[bytes]:
        source, cluster = self.source, UNIT_STARTS["matroska"]
        if source.position:
            self.layout = self.layout or await self._fetch_header()
            if self.layout and not self.layout.tracks:
                return
            yield await self._join_midway()
        elif await source.peek(4) != CLUSTER:
            header = await source.peek(await source.find(cluster))
            is_whole = not (source.is_part and source.ended and len(header) == len(source.held))
            self.layout = await (self._learn(header) if is_whole else self._fetch_header())
            yield await source.take(len(header))
        while await source.peek(1) and not (self.layout and not self.layout.tracks):
            yield await self._take_unit(await source.find(cluster, 1))

    async def _fetch_header(self) -> Layout | None:
        size = HEADER_STEP_BYTES
        while (
            not (found := UNIT_STARTS["matroska"].search(start := await self.read_at(0, size)))
            and len(start) == size
        ):
            size *= 4
        header = start[: found.start()] if found else start
        return await self._learn(header) if header else None

    async def _join_midway(self) -> bytes:
        """A range that starts inside a fragment or a cluster is judged with the part that went before."""
        source, unit_start = self.source, UNIT_STARTS[self.container]
        position, reach = source.position, HEADER_STEP_BYTES
        rest = await source.peek(await source.find(unit_start))
        while rest:
            before = await self.read_at(max(0, position - reach), min(position, reach))
            if starts := [each.start() for each in unit_start.finditer(before + rest[:16])]:
                await self._judge(before[starts[-1] :] + rest, len(rest))
            if starts or reach >= position:
                break
            reach *= 8
        return await source.take(len(rest))

    async def _transport_stream(self) -> AsyncIterator[bytes]:
        source = self.source
        overlap = min(source.position, TS_OVERLAP_BYTES)
        before = await self.read_at(source.position - overlap, overlap) if overlap else b""
        while await source.peek(1):
            deadline = time.monotonic() + TS_STRETCH_SECONDS
            while len(source.held) < TS_STRETCH_BYTES and not source.ended and time.monotonic() < deadline:
                await source.fill(len(source.held) + 1)
            stretch = bytes(source.held)
            self._see(await self.reader.unit("mpegts", before + stretch, self._latest, cut=not source.ended))
            self.watcher.heard_audio()
            before = (before + stretch)[-TS_OVERLAP_BYTES // TS_PACKET_BYTES * TS_PACKET_BYTES :]
            yield await source.take(len(stretch))

    async def _learn(self, header: bytes) -> Layout:
        layout = await self.reader.layout(self.container, header)
        self.watcher.found(layout)
        return layout

    async def _take_unit(self, size: int) -> bytes:
        """It stays in the source until it is judged, so that an unreadable one can still be relayed."""
        await self._judge(await self.source.peek(size), size)
        return await self.source.take(size)

    async def _judge(self, unit: bytes, ahead: int) -> None:
        if self.layout is None and is_audio(self.container, unit):
            self.watcher.heard_audio()
            return
        layouts = [self.layout] if self.layout else self.watcher.likely_layouts(self.container)
        cut = self.source.is_part and self.source.ended and len(self.source.held) <= ahead
        failure = UnreadableVideo("its initialisation segment has not been seen")
        for layout in layouts:
            try:
                data, strict = layout.header + unit, len(layouts) > 1
                self._see(await self.reader.unit(self.container, data, self._latest, cut=cut, strict=strict))
            except UnreadableVideo as error:
                failure = error
            else:
                return
        raise failure

    def _see(self, samples: list[Sample]) -> None:
        if samples:
            self._latest = samples[-1].time
            self.watcher.see(samples)
