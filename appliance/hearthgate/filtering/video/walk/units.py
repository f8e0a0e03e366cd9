"""Headers and units, for MP4 and WebM alike. A *unit* is a fragment or a cluster."""

import re
from abc import abstractmethod
from dataclasses import dataclass

from hearthgate.content.containers import (
    MAX_UNIT_BYTES,
    UNIT_SIGNATURE_BYTES,
    UNIT_STARTS,
    UnitTooLarge,
    declared_size,
)
from hearthgate.filtering.video.audio_segments import is_audio
from hearthgate.filtering.video.walk.base import VideoWalk
from hearthgate.scan.video import Layout, Parts, UnreadableVideo

# A search of the origin's file for a unit's start fetches this much first, and more at each further step.
HEADER_STEP_BYTES = 2**16
STEP_GROWTH = 4
# The header goes to the reader again with every unit, so a huge header and tiny units would be quadratic.
# Past the free amount, the copies may add up to this many times the bytes that have been walked.
FREE_HEADER_BYTES = 4 * MAX_UNIT_BYTES
MAX_HEADER_RATIO = 1000


@dataclass(slots=True)
class UnitWalk(VideoWalk):
    """A walk over a container whose units can each be read with only the file's header."""

    _header_bytes_spent: int = 0

    @abstractmethod
    async def _check_header(self, layout: Layout) -> None:
        """See that no frame can pass unscored as a part of this header."""

    @abstractmethod
    def _readable(self, layout: Layout, unit: memoryview, position: int) -> Parts:
        """The header and the other parts of a file that holds just this unit, which was at this position."""

    @property
    def _is_audio(self) -> bool:
        return self.layout is not None and not self.layout.tracks

    def _is_cut(self, size: int) -> bool:
        """True if the range, but not the file, ends within `size` bytes, or too soon after them to tell."""
        source = self.source
        return source.is_part and source.ended and len(source.held) < size + UNIT_SIGNATURE_BYTES

    async def _learn(self, header: bytes | memoryview) -> Layout:
        layout = await self.reader.layout(self.container, header)
        await self._check_header(layout)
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
            header, *parts = self._readable(layout, unit, position)
            self._spend_header_bytes(len(header))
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


def _last_unit_start(signature: re.Pattern[bytes], before: bytes, ahead: bytes) -> int | None:
    """Where in `before` its last unit starts. That unit's signature may run on into `ahead`."""
    seam = max(0, len(before) - UNIT_SIGNATURE_BYTES)
    across = (seam + found.start() for found in signature.finditer(before[seam:] + ahead))
    starts = [start for start in across if start < len(before)]
    if starts:
        return starts[-1]
    return max((found.start() for found in signature.finditer(before)), default=None)
