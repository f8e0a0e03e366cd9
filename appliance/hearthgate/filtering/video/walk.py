"""Walking a video's bytes, and releasing each stretch only after its key frames have been scored.

Where the key frames are depends on the container:

    plain MP4        The index (the `moov` box) lists them, and each is read alone.
    fragmented MP4   Each fragment is read with the file's header in front of it.
    WebM             Each cluster is read in the same way. A fragment or a cluster is called a unit.
    MPEG-TS          It has no header, so it is read in stretches that overlap.

A response may be any range of its file. Whatever else is needed is fetched from the origin: the header,
and the rest of a key frame or a unit that the range cuts through.
"""

import re
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field
from typing import Protocol

from hearthgate.content.containers import (
    CLUSTER,
    LONG_BOX_HEADER_BYTES,
    MAX_UNIT_BYTES,
    TS_FRAME_START,
    TS_PACKET_BYTES,
    UNIT_SIGNATURE_BYTES,
    UNIT_STARTS,
    Box,
    DamagedContainer,
    UnitTooLarge,
    declared_size,
    moved_fragment,
    read_box,
    without_sample_tables,
)
from hearthgate.filtering.video.audio_segments import is_audio
from hearthgate.filtering.video.buffer import END_OF_FILE, VideoBuffer
from hearthgate.policy.scans import Sample
from hearthgate.scan.protocol import KeyFrame
from hearthgate.scan.video import Layout, UnreadableVideo, VideoReader

# The search for an MP4's index reads this far ahead in the response. Further on, each box costs a fetch.
MAX_LOOKAHEAD_BYTES = 2**20
MAX_FETCHED_BOXES = 16
MAX_UNKNOWN_BOX_BYTES = 2**16
# A search of the origin's file for a unit's start fetches this much first, and more at each further step.
HEADER_STEP_BYTES = 2**16
STEP_GROWTH = 4
# The header goes to the reader again with every unit, so a huge header and tiny units would be quadratic.
# Past the free amount, the copies may add up to this many times the bytes that have been walked.
FREE_HEADER_BYTES = 4 * MAX_UNIT_BYTES
MAX_HEADER_RATIO = 1000
# A stretch of a transport stream ends at a size or a time, whichever comes first. It is read with the end
# of the stretch before it, which has the tables that name the tracks.
TS_STRETCH_BYTES = 2**21
TS_STRETCH_SECONDS = 1.0
TS_OVERLAP_BYTES = 2**20
# A range this short can end before the first frame. The reader would take it for damaged.
TS_TABLES_BYTES = 8 * TS_PACKET_BYTES

_KNOWN_BOXES = b"ftyp styp moov mdat sidx ssix emsg prft pssh mfra meta udta uuid free skip wide".split()
_EMPTY_CLUSTER = CLUSTER + b"\x83\xe7\x81\0"

ReadAt = Callable[[int, int], Awaitable[bytes]]
"""Takes a position and a size, and fetches those bytes of the same file. It returns fewer at the end."""


class Watcher(Protocol):
    """Is told what a walk finds, and stops the walk by raising."""

    def see(self, samples: list[Sample]) -> None:
        """Key frames have been scored, and their bytes are about to be released."""

    def found(self, layout: Layout) -> None:
        """A header has been read."""

    def heard_audio(self) -> None:
        """There is no picture in what has come so far, so nothing should wait for a verdict."""

    def likely_layouts(self, container: str) -> list[Layout]:
        """Video headers for a segment that has none of its own, the likeliest first."""


@dataclass(slots=True)
class VideoWalk:
    """One pass over one response.

    Whatever the bytes are, its work is linear in them, and it makes a bounded number of fetches.
    """

    container: str
    source: VideoBuffer
    read_at: ReadAt
    reader: VideoReader
    watcher: Watcher
    layout: Layout | None = None
    """What the file's header says, if an earlier response has shown it."""
    _latest_sample_time: float | None = None
    _index_position: int | None = None
    _keys_ahead: deque[KeyFrame] = field(default_factory=deque)
    _header_without_keys: bytes = b""
    _last_key: KeyFrame | None = None
    _header_bytes_spent: int = 0
    _bytes_walked: int = 0

    async def pieces(self) -> AsyncIterator[bytes]:
        """The source's bytes, as they are cleared. It ends early if the rest of them hold no frames.

        Raises `UnreadableVideo` or `ContainerError`, and then the uncleared bytes are still in the source.
        """
        walk = {"mp4": self._mp4, "matroska": self._webm, "mpegts": self._transport_stream}[self.container]
        # A walk yields the position up to which the source is cleared, and resumes once that has flowed.
        async for cleared in walk():
            async for piece in self.source.flow(cleared):
                self._bytes_walked += len(piece)
                yield piece

    # MP4

    async def _mp4(self) -> AsyncIterator[int]:
        """A player trusts the index, so its key frames are scored whatever box they lie in."""
        if self.layout is None:
            self.layout = await self._find_index()
        if self.layout and self.layout.keys:
            self._header_without_keys = without_sample_tables(self.layout.header)
            start = self.source.position
            self._keys_ahead.extend(key for key in self.layout.keys if key.position + key.size > start)
        async for boxes_end in self._boxes():
            async for cleared in self._by_index(boxes_end):
                yield cleared

    async def _boxes(self) -> AsyncIterator[int]:
        """Judge each fragment, and yield where each box or fragment ends."""
        source = self.source
        if source.position:
            if self._is_plain or self._is_audio:
                yield END_OF_FILE
                return
            yield await self._join_midway()
        while box := read_box(await source.peek(LONG_BOX_HEADER_BYTES)):
            if box.type == b"moof":
                yield await self._clear_unit(await self._fragment_size())
                continue
            # A plain file has one index, and players ignore any other. A stream can change its header.
            if box.type == b"moov" and not self._is_plain and source.position != self._index_position:
                self.layout = await self._read_index(source.position, box)
                if self.layout.keys or self._keys_ahead:  # only the first header may list frames
                    raise DamagedContainer
            elif box.type == b"mdat" and self.layout is None:
                raise UnreadableVideo("its index is missing")
            elif box.type not in _KNOWN_BOXES and box.size > MAX_UNKNOWN_BOX_BYTES:
                break  # the middle of a frame can look like the header of a huge box
            yield source.position + box.size
        # More fragments may follow bytes that are not a box, and nothing says where.
        has_more = len(source.held) >= LONG_BOX_HEADER_BYTES
        if has_more and not (self._is_plain or self._is_audio):
            raise DamagedContainer
        yield END_OF_FILE

    async def _fragment_size(self) -> int:
        size = 0
        while box := read_box(await self.source.peek(LONG_BOX_HEADER_BYTES, size)):
            size += box.size
            if box.type == b"mdat":
                break
        return size

    async def _by_index(self, until: int) -> AsyncIterator[int]:
        """Clear the source up to a position, stopping at each key frame on the way."""
        while self._keys_ahead and self._keys_ahead[0].position < until:
            key = self._keys_ahead.popleft()
            yield key.position
            if not await self.source.peek(1):
                return
            await self._judge_key_frame(key)
        yield until

    async def _judge_key_frame(self, key: KeyFrame) -> None:
        assert self.layout
        last = self._last_key
        if last and (last.position, last.size) == (key.position, key.size):
            return  # an edit list shows it twice
        # Frames that overlap would let a small index have the same bytes read without end.
        if key.position < (last.position + last.size if last else 0):
            raise DamagedContainer
        self._last_key = key
        starts_here = key.position == self.source.position
        with await self.source.view(key.size if starts_here else 0) as held:
            packet = held if len(held) == key.size else await self.read_at(key.position, key.size)
            self._see(await self.reader.key_frame(self.layout, key, packet))

    async def _find_index(self) -> Layout | None:
        """Hop from box to box, from the start of the file. None for a segment, which has no index."""
        source = self.source
        if not source.position and len(await source.peek(LONG_BOX_HEADER_BYTES)) < LONG_BOX_HEADER_BYTES:
            return None  # some players ask for two bytes first, only to learn the file's length
        position = 0
        fetches = 0
        has_passed_frames = False
        while fetches < MAX_FETCHED_BOXES:
            head = await self._peek_at(position)
            if head is None:
                fetches += 1
                head = await self.read_at(position, LONG_BOX_HEADER_BYTES)
            box = read_box(head)
            if box is None or box.type == b"moof":
                if has_passed_frames:
                    raise UnreadableVideo("its index is missing")
                if box is None and len(head) == LONG_BOX_HEADER_BYTES:
                    raise DamagedContainer
                return None
            if box.type == b"moov":
                return await self._read_index(position, box)
            has_passed_frames = has_passed_frames or box.type == b"mdat"
            position += box.size
        raise UnreadableVideo("its index cannot be found")

    async def _peek_at(self, position: int) -> bytes | None:
        """The header of the box at a position in the file, or None if it would have to be fetched."""
        source = self.source
        if source.position or position > MAX_LOOKAHEAD_BYTES:
            return None
        head = await source.peek(LONG_BOX_HEADER_BYTES, position)
        return None if source.is_part and len(head) < LONG_BOX_HEADER_BYTES else head

    async def _read_index(self, position: int, box: Box) -> Layout:
        self._index_position = position
        skip = position - self.source.position
        if 0 <= skip <= MAX_LOOKAHEAD_BYTES:
            with await self.source.view(box.size, skip) as header:
                if len(header) == box.size:
                    return await self._learn(header)
        return await self._learn(await self.read_at(position, box.size))

    # WebM

    async def _webm(self) -> AsyncIterator[int]:
        source = self.source
        cluster_start = UNIT_STARTS["matroska"]
        if source.position:
            if self.layout is None:
                self.layout = await self._fetch_webm_header()
            if self._is_audio:
                return
            yield await self._join_midway()
        elif await source.peek(len(CLUSTER)) != CLUSTER:
            size = await source.find(cluster_start)
            if self._is_cut(size):
                self.layout = await self._fetch_webm_header()
            else:
                with await source.view(size) as header:
                    self.layout = await self._learn(header)
            yield size
        while await source.peek(1) and not self._is_audio:
            yield await self._clear_unit(await source.find(cluster_start, 1))

    async def _fetch_webm_header(self) -> Layout | None:
        """None for a segment, which opens with a cluster."""
        header = await self._fetch_to_next_unit(b"", 0)
        return await self._learn(header) if header else None

    # MPEG-TS

    async def _transport_stream(self) -> AsyncIterator[int]:
        source = self.source
        overlap_bytes = min(source.position, TS_OVERLAP_BYTES)
        overlap = await self.read_at(source.position - overlap_bytes, overlap_bytes) if overlap_bytes else b""
        while await source.peek(1):
            size = await self._gather_stretch(overlap)
            stretch = overlap + source.held
            is_cut = not source.ended
            only_tables = len(stretch) <= TS_TABLES_BYTES and not TS_FRAME_START.search(stretch)
            if not (only_tables and source.is_part):
                self._see(
                    await self.reader.unit("mpegts", [stretch], self._latest_sample_time, is_cut=is_cut)
                )
            self.watcher.heard_audio()
            cleared_end = len(overlap) + size
            overlap = stretch[max(0, cleared_end - TS_OVERLAP_BYTES) : cleared_end]
            yield source.position + size

    async def _gather_stretch(self, overlap: bytes) -> int:
        """Read the next stretch, and return how many of its bytes may be released once it is scored.

        A frame is known to be whole only when the next one starts, so the last frame waits for the next
        stretch. The reader leaves that frame out too.
        """
        source = self.source
        deadline = time.monotonic() + TS_STRETCH_SECONDS
        while len(source.held) < TS_STRETCH_BYTES and not source.ended and time.monotonic() < deadline:
            await source.fill(len(source.held) + 1)
        await source.fill(TS_PACKET_BYTES)
        # The reader does not see a frame start in a packet that has only partly arrived.
        whole_packets_end = len(source.held) - TS_PACKET_BYTES + 1
        starts = (found.start() for found in TS_FRAME_START.finditer(source.held, 1))
        size = max((start for start in starts if start < whole_packets_end), default=None)
        if size is None and TS_FRAME_START.search(overlap + source.held):  # one frame fills the stretch
            size = await source.find(TS_FRAME_START, 1)
            await source.fill(size + TS_PACKET_BYTES)
        if source.ended:
            return len(source.held)
        return whole_packets_end if size is None else size

    # Headers and units, for MP4 and WebM alike

    @property
    def _is_audio(self) -> bool:
        return self.layout is not None and not self.layout.tracks

    @property
    def _is_plain(self) -> bool:
        """True for an MP4 that is not fragmented."""
        return self.layout is not None and not self.layout.header

    def _is_cut(self, size: int) -> bool:
        """True if the range, but not the file, ends within `size` bytes, or too soon after them to tell."""
        source = self.source
        return source.is_part and source.ended and len(source.held) < size + UNIT_SIGNATURE_BYTES

    async def _learn(self, header: bytes | memoryview) -> Layout:
        layout = await self.reader.layout(self.container, header)
        if self.container == "mp4" and UNIT_STARTS["mp4"].search(layout.header):
            raise DamagedContainer  # the header's size is wrong, and takes in fragments
        if layout.tracks and not (layout.header or layout.keys):
            raise DamagedContainer  # a plain MP4's index lists no key frame, though a player may find some
        # A cluster that opens in an unusual way is not found by its signature, and so counts as header.
        if self.container == "matroska" and layout.tracks and CLUSTER in layout.header:
            self._see(await self.reader.unit(self.container, [layout.header, _EMPTY_CLUSTER], None))
        self.watcher.found(layout)
        return layout

    async def _join_midway(self) -> int:
        """Judge the unit that a range starts inside, and return where the next one starts."""
        size = await self.source.find(UNIT_STARTS[self.container])
        if size:
            before = await self._fetch_from_unit_start()
            if before is not None:
                return await self._clear_unit(size, before)
        return self.source.position + size

    async def _fetch_from_unit_start(self) -> bytes | None:
        """The part of a unit that comes before this range. None if the range starts before any unit."""
        position = self.source.position
        ahead = await self.source.peek(UNIT_SIGNATURE_BYTES)
        reach = HEADER_STEP_BYTES
        while True:
            before = await self.read_at(max(0, position - reach), min(position, reach))
            start = _last_unit_start(UNIT_STARTS[self.container], before, ahead)
            if start is not None:
                return before[start:]
            if reach >= position:
                return None
            reach *= STEP_GROWTH

    async def _fetch_to_next_unit(self, known: bytes, position: int) -> bytes:
        """Extend the bytes that are known from a position, up to the next unit or the end of the file."""
        step = HEADER_STEP_BYTES
        while True:
            more = await self.read_at(position + len(known), step)
            # The known bytes may end inside a signature, but the one that they open with does not count.
            searched = max(min(1, len(known)), len(known) - UNIT_SIGNATURE_BYTES)
            known += more
            if found := UNIT_STARTS[self.container].search(known, searched):
                return known[: found.start()]
            if len(more) < step:
                return known
            if len(known) > MAX_UNIT_BYTES:
                raise UnitTooLarge
            step *= STEP_GROWTH

    async def _completed(self, unit: bytes, position: int) -> bytes:
        """The whole of a unit that the range may have cut short. A whole one costs no fetch."""
        size = declared_size(self.container, unit)
        if size is None:
            return await self._fetch_to_next_unit(unit, position)
        if size > MAX_UNIT_BYTES:
            raise UnitTooLarge
        if size > len(unit):
            return unit + await self.read_at(position + len(unit), size - len(unit))
        return unit

    async def _clear_unit(self, size: int, before: bytes = b"") -> int:
        """Judge the unit that ends `size` bytes ahead, and return that position.

        `before` is the part of it that precedes this range.
        """
        position = self.source.position - len(before)
        with await self.source.view(size) as ahead:
            if self._is_cut(size):
                await self._judge_unit(memoryview(await self._completed(before + ahead, position)), position)
            else:
                await self._judge_unit(memoryview(before + ahead) if before else ahead, position)
        return self.source.position + size

    async def _judge_unit(self, unit: memoryview, position: int) -> None:
        """Score a whole unit. A segment has no header of its own, so the likely ones are tried in turn."""
        if self.layout is None and is_audio(self.container, bytes(unit)):
            self.watcher.heard_audio()
            return
        layouts = [self.layout] if self.layout else self.watcher.likely_layouts(self.container)
        is_guess = len(layouts) > 1
        why = "its initialisation segment has not been seen"
        for layout in layouts:
            header = self._header_without_keys if layout is self.layout and layout.keys else layout.header
            self._spend_header_bytes(len(header))
            parts = moved_fragment(unit, len(header) - position) if self.container == "mp4" else [unit]
            try:
                samples = await self.reader.unit(
                    self.container, [header, *parts], self._latest_sample_time, header_is_guess=is_guess
                )
            except UnreadableVideo as error:
                why = str(error)
            else:
                self._see(samples)
                return
        raise UnreadableVideo(why)

    def _spend_header_bytes(self, size: int) -> None:
        self._header_bytes_spent += size
        if self._header_bytes_spent > FREE_HEADER_BYTES + MAX_HEADER_RATIO * self._bytes_walked:
            raise UnreadableVideo("its header is too large")

    def _see(self, samples: list[Sample]) -> None:
        if samples:
            self._latest_sample_time = samples[-1].time
            self.watcher.see(samples)


def _last_unit_start(signature: re.Pattern[bytes], before: bytes, ahead: bytes) -> int | None:
    """Where in `before` its last unit starts. That unit's signature may run on into `ahead`."""
    seam = max(0, len(before) - UNIT_SIGNATURE_BYTES)
    across = (seam + found.start() for found in signature.finditer(before[seam:] + ahead))
    starts = [start for start in across if start < len(before)]
    if starts:
        return starts[-1]
    return max((found.start() for found in signature.finditer(before)), default=None)
