"""Recently blocked pictures, for a parent to review. They live in memory only, and not for long."""

import time
from typing import Any

from cachetools import TTLCache

from hearthgate.policy.scans import Scored

MAX_PICTURES = 60
MAX_THUMBNAILS = 500
KEPT_SECONDS = 24 * 3600


def picture_id(digest: bytes) -> str:
    return digest[:16].hex()


class RecentPictures:
    def __init__(self) -> None:
        self._thumbnails: TTLCache[str, str] = TTLCache(MAX_THUMBNAILS, KEPT_SECONDS)
        self._blocked: TTLCache[str, dict[str, Any]] = TTLCache(MAX_PICTURES, KEPT_SECONDS)

    def keep_thumbnail(self, digest: bytes, jpeg_base64: str) -> None:
        self._thumbnails[picture_id(digest)] = jpeg_base64

    def note_blocked(self, digest: bytes, scan: Scored, device_id: int, host: str) -> None:
        self._blocked[picture_id(digest)] = {
            "id": picture_id(digest),
            "time": time.time(),
            "device_id": device_id,
            "host": host,
            "score": scan.score,
            "grade": scan.grade,
        }

    def blocked(self) -> list[dict[str, Any]]:
        rows = [row | {"has_thumbnail": row["id"] in self._thumbnails} for row in self._blocked.values()]
        return sorted(rows, key=lambda row: -row["time"])

    def thumbnail(self, picture: str) -> str | None:
        return self._thumbnails.get(picture)

    def thumbnails(self) -> list[str]:
        return list(self._thumbnails)

    def expire(self) -> None:
        self._thumbnails.expire()
        self._blocked.expire()

    def clear(self) -> None:
        self._thumbnails.clear()
        self._blocked.clear()
