"""Walking a video's bytes, and releasing each stretch only after its key frames have been scored.

Where the key frames are depends on the container:

    mp4                A plain file's index (the `moov` box) lists them, and each is read alone. In a
                       fragmented file, each fragment is read with the header in front of it.
    webm               Each cluster is read in the same way.
    transport_stream   MPEG-TS has no header, so it is read in stretches that overlap.

`base` has what every walk does, and `units` what is done alike for fragments and for clusters.

A response may be any range of its file. Whatever else is needed is fetched from the origin: the header,
and the rest of a key frame or a unit that the range cuts through.
"""

from hearthgate.filtering.video.walk.base import ReadAt, VideoWalk
from hearthgate.filtering.video.walk.mp4 import Mp4Walk
from hearthgate.filtering.video.walk.transport_stream import TransportStreamWalk
from hearthgate.filtering.video.walk.webm import WebmWalk

__all__ = ["WALKS", "ReadAt", "VideoWalk"]

WALKS: dict[str, type[VideoWalk]] = {
    walk.container: walk for walk in (Mp4Walk, WebmWalk, TransportStreamWalk)
}
