"""Asking the workers about video. These requests wait behind every picture."""

import json
import re
import secrets
from collections.abc import Sequence
from typing import Any, NamedTuple

from hearthgate.policy.scans import Unscanned
from hearthgate.policy.video import Sample
from hearthgate.scan.protocol import VIDEO_REQUEST
from hearthgate.scan.scanner import Scanner
from hearthgate.scan.worker import VideoReply

Parts = Sequence[bytes | memoryview]


class UnreadableVideo(Exception):
    pass


class KeyFrame(NamedTuple):
    position: int
    size: int
    time: float
    seconds: float
    track: int


class Layout(NamedTuple):
    """What a file's header says."""

    container: str
    header: bytes
    """Empty for a plain MP4, whose key frames are decoded without it."""
    tracks: list[dict[str, Any]]
    """The video ones. With none, it is audio."""
    keys: list[KeyFrame]


class VideoReader:
    def __init__(self, scanner: Scanner, owner: int) -> None:
        self._scanner, self._owner = scanner, owner

    async def layout(self, container: str, header: bytes | memoryview) -> Layout:
        reply = await self._ask("index", [header], container=container)
        has_units = container != "mp4" or re.search(b"mvex", header)
        return Layout(
            container,
            bytes(header) if has_units else b"",
            reply["tracks"],
            [KeyFrame(*key) for key in reply["keys"]],
        )

    async def key_frame(self, layout: Layout, key: KeyFrame, packet: bytes | memoryview) -> list[Sample]:
        reply = await self._ask(
            "frame", [packet], track=layout.tracks[key.track], time=key.time, seconds=key.seconds
        )
        return [Sample(*each) for each in reply["samples"]]

    async def unit(
        self, container: str, parts: Parts, after: float | None, *, cut: bool = False, strict: bool = False
    ) -> list[Sample]:
        """`cut` means that it ends mid-frame, and `strict` that its header is a guess, which flaws refute."""
        reply = await self._ask("unit", parts, container=container, after=after, cut=cut, strict=strict)
        return [Sample(*each) for each in reply["samples"]]

    async def _ask(self, job: str, parts: Parts, **options: object) -> Any:
        request = b"".join((VIDEO_REQUEST, json.dumps([job, options]).encode(), b"\n", *parts))
        reply = await self._scanner.scan(request, secrets.token_bytes(), self._owner)
        if not isinstance(reply, VideoReply):
            raise UnreadableVideo(reply.why if isinstance(reply, Unscanned) else "the scanner gave no answer")
        if "error" in reply.answer:
            raise UnreadableVideo(reply.answer["error"])
        return reply.answer
