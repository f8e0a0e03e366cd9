"""Walking MPEG-TS."""

import time
from collections.abc import AsyncIterator

from hearthgate.content.containers import (
    TS_FRAME_START,
    TS_PACKET_BYTES,
)
from hearthgate.filtering.video.walk.base import VideoWalk

# A stretch of a transport stream ends at a size or a time, whichever comes first. It is read with the end
# of the stretch before it, which has the tables that name the tracks.
TS_STRETCH_BYTES = 2**21
TS_STRETCH_SECONDS = 1.0
TS_OVERLAP_BYTES = 2**20
# A range this short can end before the first frame. The reader would take it for damaged.
TS_TABLES_BYTES = 8 * TS_PACKET_BYTES


class TransportStreamWalk(VideoWalk):
    """Goes from stretch to stretch. Each is read by itself, so no header is needed."""

    container = "mpegts"

    async def _clear(self) -> AsyncIterator[int]:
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
