"""The parent's side of one worker process."""

from dataclasses import dataclass
from typing import Any

from hearthgate.policy.scans import Scan, Scored, Tiny, Unscanned
from hearthgate.scan.coral import Coral
from hearthgate.scan.process import Child, ChildError


@dataclass(frozen=True, slots=True)
class VideoReply(Unscanned):
    """To anyone who asked about a picture, this is not an answer."""

    answer: Any = None


class Worker(Child):
    async def scan(self, picture: bytes, coral: Coral | None = None) -> tuple[Scan, str | None]:
        """With a thumbnail, in base64, if some zone would block it."""
        reply, tensor = await self.ask(picture, accelerated=coral is not None)
        while tensor:
            if coral is None or len(tensor) != coral.input_bytes:
                raise ChildError("its process sent a stray tensor")
            reply, tensor = await self.ask(await coral.infer(tensor))
        if "video" in reply:
            return VideoReply("not a picture", None, reply["video"]), None
        size = reply["size"] and tuple(reply["size"])
        if "error" in reply:
            return Unscanned(reply["error"], size), None
        if "score" not in reply:
            return Tiny(size), None
        scan = Scored(size, reply["score"], reply["grade"], reply["classes"], reply["colours"])
        return scan, reply.get("thumbnail")
