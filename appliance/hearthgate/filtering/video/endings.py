"""Playing a notice in the rest of a file that has been stopped in the middle.

The player already has the file's header and has been promised its length. So the rest is replaced byte for
byte: by zeros, with a few *patches* that hold the notice. None of the origin's frames is among them.

    fragmented MP4, WebM   The notice's fragments or clusters, and then one empty box or element to the end.
    plain MP4              The index says where each frame is, so each place gets a frame of the notice.
"""

from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass

from hearthgate.content.containers import (
    LONG_BOX_HEADER_BYTES,
    UNIT_STARTS,
    ContainerError,
    DamagedContainer,
    declared_size,
    filler_header,
    moved_fragment,
    read_box,
    without_sample_tables,
)
from hearthgate.content.pieces import PIECE_BYTES, Hold, sliced
from hearthgate.filtering.video.stops import VideoStopped
from hearthgate.filtering.video.walk import VideoWalk
from hearthgate.filtering.video.walk.mp4 import MAX_FETCHED_BOXES
from hearthgate.filtering.video_sessions import Ending, VideoSessions
from hearthgate.policy.stop_notices import StopNotice
from hearthgate.scan.protocol import MakeNotice, PatchFrames
from hearthgate.scan.video import ScannerFailure, UnreadableVideo

# The longest notice that fits in the rest of the file is used.
NOTICE_SECONDS = (10, 2)
MAX_TAIL_BYTES = 2**18

Patches = list[tuple[int, bytes]]


@dataclass(slots=True)
class PlayedRange:
    """One range of a file that a browser's own player has asked for.

    The file's ending is kept with its session, so that all its ranges agree.
    """

    walk: VideoWalk
    end: int
    length: int
    sessions: VideoSessions
    session_key: int
    hold: Hold
    _ending: Ending | None = None

    async def resume(self, notice: StopNotice) -> bool:
        """Take up the ending of a file that was stopped before. Return False if it has none."""
        self._ending = self.sessions.ending(self.session_key)
        if not self._ending:
            self._ending = await _ending_for_index(self.walk, notice, self.length)
        return self._ending is not None

    async def pieces(self, cleared: AsyncIterator[bytes], position: int) -> AsyncIterator[bytes]:
        """Yield what is cleared until it is stopped or reaches the file's ending, and then that ending."""
        ending = self._ending
        try:
            while not (ending and position >= ending.position):
                piece = await anext(cleared, None)
                if piece is None:
                    return
                if ending:
                    piece = piece[: ending.position - position]
                position += len(piece)
                yield piece
        except VideoStopped as stopped:
            ending = await _make_ending(self.walk, stopped.notice, self.length)
            ending = ending or await _ending_for_index(self.walk, stopped.notice, self.length)
            self.sessions.keep_ending(self.session_key, ending)
            if not ending:
                raise
        assert ending
        await self.hold(ending.size)
        async for piece in bytes_of(ending, position, self.end):
            yield piece


async def _make_ending(walk: VideoWalk, notice: StopNotice, length: int) -> Ending | None:
    """Return the rest of a file of this length, from where its walk stopped, if a notice fits there."""
    if not walk.layout:
        return None
    try:
        if walk.layout.header:
            patches = await _as_units(walk, walk.layout.header, notice, length)
        else:
            patches = await _in_frames_places(walk, notice)
    except (ContainerError, UnreadableVideo, ScannerFailure):
        return None
    return Ending(walk.source.position, sorted(patches)) if patches else None


async def _ending_for_index(walk: VideoWalk, notice: StopNotice, length: int) -> Ending | None:
    """Return an ending for a stopped range that is the tail of its file, where an index may be.

    A player asks for the tail before it plays, and gives up if that is refused. It needs an MP4's index, but
    plays on without a WebM's.
    """
    position = walk.source.position
    if walk.container == "matroska":
        return Ending(position, []) if length - position <= MAX_TAIL_BYTES else None
    with suppress(ContainerError, UnreadableVideo, ScannerFailure):
        index_at, index = await _fetch_index(walk)
        if index_at - position <= MAX_TAIL_BYTES and position < index_at + len(index):
            patches = []
            with suppress(UnreadableVideo):
                patches = await walk.reader.frame_patches(PatchFrames(notice, position), index)
            return Ending(position, sorted([*patches, (index_at, index)]))
    return None


async def bytes_of(ending: Ending, position: int, end: int) -> AsyncIterator[bytes]:
    """Yield exactly the bytes from a position to an end."""
    for start, data in [*ending.patches, (end, b"")]:
        while position < min(start, end):
            zeros = bytes(min(PIECE_BYTES, start - position, end - position))
            position += len(zeros)
            yield zeros
        if position >= end:
            return
        for piece in sliced(memoryview(data)[position - start : end - start]):
            position += len(piece)
            yield piece


async def _as_units(walk: VideoWalk, header: bytes, notice: StopNotice, length: int) -> Patches:
    container = walk.container
    source = walk.source
    signature = UNIT_STARTS[container]
    if not signature.match(source.held):
        return []
    held = memoryview(await source.peek(len(source.held)))
    unit = held[: declared_size(container, held)]
    parts: list[bytes | memoryview] = [header, unit]
    if container == "mp4":
        parts = [without_sample_tables(header), *moved_fragment(unit, len(header) - source.position)]
    for seconds in NOTICE_SECONDS:
        made = await walk.reader.notice(MakeNotice(container, notice, seconds=seconds), parts)
        found = signature.search(made)
        units = made[found.start() :] if found else b""
        spare = length - source.position - len(units)
        if units and spare >= LONG_BOX_HEADER_BYTES:
            return [(source.position, units + filler_header(container, spare))]
    return []


async def _in_frames_places(walk: VideoWalk, notice: StopNotice) -> Patches:
    """An index that follows the frames is a patch too, since the player may not have read it yet."""
    stopped_at = walk.source.position
    index_at, index = await _fetch_index(walk)
    patches = await walk.reader.frame_patches(PatchFrames(notice, stopped_at), index)
    return [*patches, (index_at, index)] if index_at > stopped_at else patches


async def _fetch_index(walk: VideoWalk) -> tuple[int, bytes]:
    """Return the position and the bytes of an MP4's index. Raises `ContainerError`."""
    position = 0
    for _ in range(MAX_FETCHED_BOXES):
        box = read_box(await walk.read_at(position, LONG_BOX_HEADER_BYTES))
        if box is None:
            break
        if box.type == b"moov":
            # The index is sent as it is, so no key frame may lie inside it.
            keys = walk.layout.keys if walk.layout else None
            if keys is None or any(position - key.size < key.position < position + box.size for key in keys):
                break
            return position, await walk.read_at(position, box.size)
        position += box.size
    raise DamagedContainer
