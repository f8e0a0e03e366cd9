"""Walking an MP4, plain or fragmented."""

from collections import deque
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from hearthgate.content.containers import (
    LONG_BOX_HEADER_BYTES,
    UNIT_STARTS,
    Box,
    DamagedContainer,
    moved_fragment,
    read_box,
    without_sample_tables,
)
from hearthgate.filtering.video.buffer import END_OF_FILE
from hearthgate.filtering.video.walk.units import UnitWalk
from hearthgate.scan.protocol import KeyFrame
from hearthgate.scan.video import Layout, Parts, UnreadableVideo

# The search for an MP4's index reads this far ahead in the response. Further on, each box costs a fetch.
MAX_LOOKAHEAD_BYTES = 2**20
MAX_FETCHED_BOXES = 16
MAX_UNKNOWN_BOX_BYTES = 2**16

_KNOWN_BOXES = b"ftyp styp moov mdat sidx ssix emsg prft pssh mfra meta udta uuid free skip wide".split()


@dataclass(slots=True)
class Mp4Walk(UnitWalk):
    """Goes from box to box, and from key frame to key frame if the index lists any."""

    container = "mp4"
    _index_position: int | None = None
    _keys_ahead: deque[KeyFrame] = field(default_factory=deque)
    _header_without_keys: bytes = b""
    _last_key: KeyFrame | None = None

    @property
    def _is_plain(self) -> bool:
        """True for a file that is not fragmented."""
        return self.layout is not None and not self.layout.header

    async def _clear(self) -> AsyncIterator[int]:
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

    async def _check_header(self, layout: Layout) -> None:
        if UNIT_STARTS["mp4"].search(layout.header):
            raise DamagedContainer  # the header's size is wrong, and takes in fragments
        if layout.tracks and not (layout.header or layout.keys):
            raise DamagedContainer  # a plain file's index lists no key frame, though a player may find some

    def _readable(self, layout: Layout, unit: memoryview, position: int) -> Parts:
        header = self._header_without_keys if layout is self.layout and layout.keys else layout.header
        return [header, *moved_fragment(unit, len(header) - position)]
