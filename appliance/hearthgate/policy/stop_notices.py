"""What the viewer is told in place of a video."""

from enum import StrEnum


class StopNotice(StrEnum):
    """Each has a clip in `content.notices`."""

    STOPPED = "stopped"
    UNCHECKED = "unchecked"
    SWITCHED_OFF = "switched-off"
