"""A worker's entry point: `python -m hearthgate.scan.sandboxed.main MODEL [PRIVATE_FOLDER]`."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from hearthgate.scan.pipe import SupervisorPipe
from hearthgate.scan.protocol import (
    Done,
    Fatal,
    Infer,
    Job,
    JobReply,
    LoadCategories,
    RunJob,
    ScorePicture,
    WorkerReady,
)
from hearthgate.scan.sandboxed.pictures import score_picture
from hearthgate.scan.sandboxed.sandbox import enter_sandbox
from hearthgate_models.classifier import Classifier
from hearthgate_models.custom_categories import parse_categories
from hearthgate_models.errors import ModelError

# DNS queries and pages should not wait for a core that is busy with pictures.
NICENESS = 5


def main(model: Path, private: Path | None = None) -> None:
    supervisor = SupervisorPipe()
    try:
        classifier = Classifier(model)
    except ModelError as error:
        supervisor.send(Fatal(str(error)))
        return
    _volunteer_for_oom_killer()
    supervisor.send(WorkerReady(is_sandboxed=enter_sandbox(private)))
    os.nice(NICENESS)
    while True:
        _answer_next(supervisor, classifier)


def _answer_next(supervisor: SupervisorPipe, classifier: Classifier) -> None:
    """Answer one request. Its data is freed on return, so an idle worker holds no picture."""

    def ask_coral(tensor: bytes) -> bytes:
        supervisor.send(Infer(), tensor)
        _, outputs = supervisor.receive()
        return outputs

    request, data = supervisor.receive()
    if isinstance(request, LoadCategories):
        classifier.categories = parse_categories(classifier.manifest.embedding_version, data)
        supervisor.send(Done())
    else:
        assert isinstance(request, RunJob)
        classifier.backend.accelerator = ask_coral if request.use_coral else None
        supervisor.send(_run(classifier, request.job, data))


def _run(classifier: Classifier, job: Job, data: bytes) -> JobReply:
    if isinstance(job, ScorePicture):
        return score_picture(classifier, job, data)
    # FFmpeg is large, so it is loaded with the first video.
    from hearthgate.scan.sandboxed.video import run_video_job

    return run_video_job(classifier, job, data)


def _volunteer_for_oom_killer() -> None:
    """When a huge picture uses up the memory, the kernel should end its worker and nothing else."""
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
