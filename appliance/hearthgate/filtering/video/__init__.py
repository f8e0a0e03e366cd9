"""Filtering video as it streams, by its key frames.

    manifests       reads an HLS playlist or a DASH manifest as it passes, and lists what it names
    keys            learns an HLS stream's AES key, and decrypts its segments for the scanner
    segments        holds a listed segment, and plays a notice in its place once the video is stopped
    filter          `VideoFilter` judges the frames of one response, and says whether the video is stopped
    endings         plays a notice in the rest of a file that is stopped in the middle
    stops           stops a video for a setting or for being unreadable, and lists a refusal as broken
    identity        the id under which a video is reviewed and passed
    walk            a `VideoWalk` for each container finds its key frames, and has each scored before it goes
    buffer          holds the bytes that the walk is looking at
    audio_segments  recognises a segment that holds only sound

Only a container's outer structure is read here. Demuxing and decoding happen in the sandbox, through
`scan.video`, and `policy.video` says when to stop.

A *layout* is what a video's header says: its tracks, and where its key frames are. A *unit* is a piece that
can be demuxed with the header alone: an MP4 fragment, a WebM cluster or a stretch of MPEG-TS. A *sample* is
one scored key frame. A *session* is one device's viewing of one video. A *listing* is what a manifest said
of one address. A *notice* is a clip that says in words why a video does not play.
"""
