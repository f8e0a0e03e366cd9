"""The clips that say in words why a video does not play.

They are encoded beforehand, so the box needs no font and no video encoder. For each notice, an MP4 plays by
itself, and a Matroska file holds the same picture as one key frame in each codec, from which a worker builds
segments. `python -m tests.support.notices` makes them again.
"""

from importlib.resources import files

from hearthgate.policy.stop_notices import StopNotice

CLIPS = {notice: files(__name__).joinpath(f"{notice}.mp4").read_bytes() for notice in StopNotice}
STILLS = {notice: files(__name__).joinpath(f"{notice}.mkv").read_bytes() for notice in StopNotice}
