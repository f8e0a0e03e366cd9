"""The supervisor's handle on one worker."""

from hearthgate.scan.coral.supervisor import Coral
from hearthgate.scan.process import Subprocess, SubprocessError
from hearthgate.scan.protocol import Infer, Job, JobReply, Outputs, RunJob, WorkerReady


class Worker(Subprocess):
    """A subprocess that runs `sandboxed.main`."""

    @property
    def is_sandboxed(self) -> bool:
        return isinstance(self.greeting, WorkerReady) and self.greeting.is_sandboxed

    async def run(self, job: Job, data: bytes, coral: Coral | None = None) -> JobReply:
        """Have it do one job, passing its tensors to the Coral if one is given."""
        reply, tensor = await self.ask(RunJob(job, use_coral=coral is not None), data)
        while isinstance(reply, Infer):
            if coral is None or len(tensor) != coral.input_bytes:
                raise SubprocessError("its process sent a stray tensor")
            reply, tensor = await self.ask(Outputs(), await coral.infer(tensor))
        if not isinstance(reply, JobReply):
            raise SubprocessError("its process sent a stray message")
        return reply
