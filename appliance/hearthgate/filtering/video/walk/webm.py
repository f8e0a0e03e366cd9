"""Walking a WebM, or any other Matroska file."""

from collections.abc import AsyncIterator

from hearthgate.content.containers import (
    CLUSTER,
    EMPTY_CLUSTER,
    UNIT_STARTS,
)
from hearthgate.filtering.video.walk.units import UnitWalk
from hearthgate.scan.video import Layout, Parts


class WebmWalk(UnitWalk):
    """Goes from cluster to cluster, by their signature, since a live stream does not give their sizes."""

    container = "matroska"

    async def _clear(self) -> AsyncIterator[int]:
        source = self.source
        cluster_start = UNIT_STARTS[self.container]
        if source.position:
            if self.layout is None:
                self.layout = await self._fetch_header()
            if self._is_audio:
                return
            yield await self._join_midway()
        elif await source.peek(len(CLUSTER)) != CLUSTER:
            size = await source.find(cluster_start)
            if self._is_cut(size):
                self.layout = await self._fetch_header()
            else:
                with await source.view(size) as header:
                    self.layout = await self._learn(header)
            yield size
        while await source.peek(1) and not self._is_audio:
            yield await self._clear_unit(await source.find(cluster_start, 1))

    async def _fetch_header(self) -> Layout | None:
        """None for a segment, which opens with a cluster."""
        header = await self._fetch_to_next_unit(b"", 0)
        return await self._learn(header) if header else None

    async def _check_header(self, layout: Layout) -> None:
        # A cluster that opens in an unusual way is not found by its signature, and so counts as header.
        if layout.tracks and CLUSTER in layout.header:
            self._see(await self.reader.unit(self.container, [layout.header, EMPTY_CLUSTER], None))

    def _readable(self, layout: Layout, unit: memoryview, position: int) -> Parts:
        return [layout.header, unit]
