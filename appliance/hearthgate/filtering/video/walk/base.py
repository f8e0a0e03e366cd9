"""What the walks of all containers share."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from typing import ClassVar, Protocol

from hearthgate.filtering.video.buffer import VideoBuffer
from hearthgate.policy.scans import Sample
from hearthgate.scan.video import Layout, VideoReader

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
class VideoWalk(ABC):
    """One pass over one response.

    Whatever the bytes are, its work is linear in them, and it makes a bounded number of fetches.
    """

    container: ClassVar[str]
    """FFmpeg's name for it."""
    source: VideoBuffer
    read_at: ReadAt
    reader: VideoReader
    watcher: Watcher
    layout: Layout | None = None
    """What the file's header says, if an earlier response has shown it."""
    _latest_sample_time: float | None = None
    _bytes_walked: int = 0

    async def pieces(self) -> AsyncIterator[bytes]:
        """The source's bytes, as they are cleared. It ends early if the rest of them hold no frames.

        Raises `UnreadableVideo` or `ContainerError`, and then the uncleared bytes are still in the source.
        """
        async for cleared in self._clear():
            async for piece in self.source.flow(cleared):
                self._bytes_walked += len(piece)
                yield piece

    @abstractmethod
    def _clear(self) -> AsyncIterator[int]:
        """Yield each position up to which the source is cleared, and resume once that much has flowed."""

    def _see(self, samples: list[Sample]) -> None:
        if samples:
            self._latest_sample_time = samples[-1].time
            self.watcher.see(samples)
