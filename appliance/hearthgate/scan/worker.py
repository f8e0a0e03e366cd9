"""The parent's side of one worker process."""

from base64 import b64decode
from dataclasses import dataclass
from typing import Any, NamedTuple

from hearthgate.policy.scans import Match, Scan, Scored, Tiny, Unscanned
from hearthgate.scan.coral.supervisor import Coral
from hearthgate.scan.process import Subprocess, SubprocessError
from hearthgate.scan.protocol import Option


@dataclass(frozen=True, slots=True)
class VideoReply(Unscanned):
    """To anyone who asked about a picture, this is not an answer."""

    answer: Any = None


class Reply(NamedTuple):
    scan: Scan
    thumbnail: str | None = None
    """In base64, if some zone would block the picture."""
    embedding: bytes = b""


class Worker(Subprocess):
    async def scan(self, picture: bytes, coral: Coral | None = None, options: Option = Option.NONE) -> Reply:
        reply, tensor = await self.ask(picture, options | Option.ACCELERATED if coral else options)
        while tensor:
            if coral is None or len(tensor) != coral.input_bytes:
                raise SubprocessError("its process sent a stray tensor")
            reply, tensor = await self.ask(await coral.infer(tensor))
        if "video" in reply:
            return Reply(VideoReply("not a picture", None, reply["video"]))
        size = reply["size"] and tuple(reply["size"])
        if "error" in reply:
            return Reply(Unscanned(reply["error"], size))
        if "score" not in reply:
            return Reply(Tiny(size))
        matches = tuple(Match(*each) for each in reply["matches"])
        scan = Scored(
            size,
            reply["score"],
            reply["grade"],
            reply["classes"],
            reply["colours"],
            reply["protected"],
            matches,
        )
        return Reply(scan, reply.get("thumbnail"), b64decode(reply.get("embedding", "")))
