"""Filtering video as it streams, by its key frames.

    filter          `VideoFilter` handles one response: whether the video is stopped, and how a stop looks
    walk            `VideoWalk` finds the key frames in a container, and has each scored before it is let go
    buffer          holds the bytes that the walk is looking at
    audio_segments  recognises a segment that holds only sound

Only a container's outer structure is read here. Demuxing and decoding happen in the sandbox, through
`scan.video`, and `policy.video` says when to stop.

A *layout* is what a video's header says: its tracks, and where its key frames are. A *unit* is a piece that
can be demuxed with the header alone: an MP4 fragment, a WebM cluster or a stretch of MPEG-TS. A *sample* is
one scored key frame. A *session* is one device's viewing of one video.
"""
