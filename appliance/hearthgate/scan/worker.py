"""The supervisor's handle on one worker."""

from collections.abc import Awaitable, Callable

from hearthgate.scan.coral.supervisor import Coral
from hearthgate.scan.process import Subprocess, SubprocessError
from hearthgate.scan.protocol import (
    AskSecondOpinion,
    Infer,
    Job,
    JobReply,
    Outputs,
    RunJob,
    SecondScore,
    WorkerReady,
)

SecondOpinionSource = Callable[[bytes], Awaitable[float | None]]
"""Gives the second network's score for a view's pixels. It may have the worker do other jobs meanwhile."""


class Worker(Subprocess):
    """A subprocess that runs `sandboxed.main`."""

    @property
    def is_sandboxed(self) -> bool:
        return isinstance(self.greeting, WorkerReady) and self.greeting.is_sandboxed

    async def run(
        self,
        job: Job,
        data: bytes,
        coral: Coral | None = None,
        ask_second: SecondOpinionSource | None = None,
    ) -> JobReply:
        """Have it do one job, passing its questions on to the shared networks that are given."""
        reply, attachment = await self.ask(RunJob(job, use_coral=coral is not None), data)
        while not isinstance(reply, JobReply):
            match reply:
                case Infer() if coral and len(attachment) == coral.input_bytes:
                    reply, attachment = await self.ask(Outputs(), await coral.infer(attachment))
                case AskSecondOpinion() if ask_second:
                    score = await ask_second(attachment)
                    reply, attachment = await self.ask(SecondScore(score))
                case Infer() | AskSecondOpinion():
                    raise SubprocessError("its process sent a stray tensor")
                case _:
                    raise SubprocessError("its process sent a stray message")
        return reply
