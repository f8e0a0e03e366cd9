"""What the Review and Learn pages show of recent pictures, stopped videos and refused documents."""

import time
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from hearthgate.control.messages import REVIEW_SECONDS, BlockedPicture
from hearthgate.policy.document_passes import is_personal
from hearthgate.policy.scans import Sample, Scored
from hearthgate.scan.fair_cache import FairCache

MAX_PICTURES = 200
MAX_FLAGGED_THUMBNAILS = 300
MAX_ORDINARY_THUMBNAILS = 500


def picture_id(digest: bytes) -> str:
    """Return the id by which commands, pages and the store know a picture."""
    return digest[:16].hex()


class _Blocked(NamedTuple):
    picture: BlockedPicture
    thumbnail: bytes | None
    address: str
    """A hash of a document's address, if it has one."""


class RecentPictures:
    """The pictures that were blocked lately, and thumbnails of those that learning may group.

    They are kept for a day at most, and only in memory: no picture is ever written to the SD card.
    """

    def __init__(self) -> None:
        self._blocked = FairCache[_Blocked](MAX_PICTURES, REVIEW_SECONDS)
        self._flagged = FairCache[bytes](MAX_FLAGGED_THUMBNAILS, REVIEW_SECONDS)
        self._ordinary = FairCache[bytes](MAX_ORDINARY_THUMBNAILS, REVIEW_SECONDS)

    def keep_thumbnail(self, digest: bytes, jpeg: bytes, device_id: int, *, is_flagged: bool) -> None:
        thumbnails = self._flagged if is_flagged else self._ordinary
        thumbnails.put(device_id, picture_id(digest), jpeg)

    def note_blocked(self, digest: bytes, scan: Scored, device_id: int, host: str) -> None:
        picture = BlockedPicture(
            picture_id(digest),
            time.time(),
            device_id,
            host,
            scan.score,
            scan.grade,
            protected=scan.protected,
            is_by_part=scan.is_by_part,
        )
        self._note(picture, b"")

    def note_stopped_video(self, video_id: str, frame: Sample, device_id: int, host: str) -> None:
        video = BlockedPicture(
            video_id, time.time(), device_id, host, frame.score, frame.grade, is_video=True
        )
        self._note(video, frame.thumbnail)

    def note_refused_document(self, document: BlockedPicture, shown_id: str, address: str) -> None:
        """Keep a document with the thumbnail of the picture in it that has this id, if there is one.

        A file has one id when a setting refuses it and another when a scan does. The later takes the place.
        """
        for key, earlier in self._blocked.items():
            is_same_file = address and earlier.address == address
            is_other_kind = is_personal(key) != is_personal(document.id)
            if is_same_file and is_other_kind and earlier.picture.device_id == document.device_id:
                self._blocked.remove(document.device_id, key)
                document = replace(document, times=document.times + earlier.picture.times)
        self._note(document, self.thumbnail(shown_id) or b"", address)

    def blocked(self) -> list[BlockedPicture]:
        """Return the blocked pictures, the newest first. One that two devices met is given for each."""
        pictures = (blocked.picture for _, blocked in self._blocked.items())
        return sorted(pictures, key=lambda picture: -picture.time)

    def thumbnail(self, picture_id: str) -> bytes | None:
        of_blocked = (blocked.thumbnail for blocked in self._blocked.find(picture_id))
        found = chain(self._flagged.find(picture_id), of_blocked, self._ordinary.find(picture_id))
        return next(filter(None, found), None)

    def thumbnail_ids(self) -> list[str]:
        of_blocked = [key for key, blocked in self._blocked.items() if blocked.thumbnail]
        return of_blocked + [key for key, _ in (*self._flagged.items(), *self._ordinary.items())]

    def expire(self) -> None:
        for cache in (self._blocked, self._flagged, self._ordinary):
            cache.expire()

    def clear(self) -> None:
        for cache in (self._blocked, self._flagged, self._ordinary):
            cache.clear()

    def _note(self, picture: BlockedPicture, jpeg: bytes, address: str = "") -> None:
        thumbnail = jpeg or self.thumbnail(picture.id)
        earlier = self._blocked.get(picture.device_id, picture.id)
        times = picture.times + (earlier.picture.times if earlier else 0)
        picture = replace(picture, has_thumbnail=bool(thumbnail), times=times)
        self._blocked.put(picture.device_id, picture.id, _Blocked(picture, thumbnail, address))
