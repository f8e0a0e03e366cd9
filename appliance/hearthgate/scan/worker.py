"""The parent's side of one worker process."""

from hearthgate.policy.scans import Scan, Scored, Tiny, Unscanned
from hearthgate.scan.coral import Coral
from hearthgate.scan.process import Child, ChildError


class Worker(Child):
    async def scan(self, picture: bytes, coral: Coral | None = None) -> tuple[Scan, str | None]:
        """With a thumbnail, in base64, if some zone would block it."""
        reply, tensor = await self.ask(picture, accelerated=coral is not None)
        while tensor:
            if coral is None or len(tensor) != coral.input_bytes:
                raise ChildError("its process sent a stray tensor")
            reply, tensor = await self.ask(await coral.infer(tensor))
        size = reply["size"] and tuple(reply["size"])
        if "error" in reply:
            return Unscanned(reply["error"], size), None
        if "score" not in reply:
            return Tiny(size), None
        scan = Scored(size, reply["score"], reply["grade"], reply["classes"], reply["colours"])
        return scan, reply.get("thumbnail")
