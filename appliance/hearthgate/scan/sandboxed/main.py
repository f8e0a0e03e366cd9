"""A worker's entry point: `python -m hearthgate.scan.sandboxed.main MODEL [PRIVATE_FOLDER]`."""

import importlib
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

from PIL import Image

from hearthgate.scan.pipe import SupervisorPipe
from hearthgate.scan.protocol import (
    AskSecondOpinion,
    CategoriesLoaded,
    Done,
    Fatal,
    Infer,
    Job,
    JobReply,
    LoadCategories,
    Request,
    Rest,
    RunJob,
    ScorePicture,
    SecondScore,
    WorkerReady,
)
from hearthgate.scan.sandboxed.pictures import score_picture
from hearthgate.scan.sandboxed.sandbox import enter_sandbox, give_way
from hearthgate.system.allocator import keep_freed_memory, release_freed_memory
from hearthgate_models.classifier import Classifier
from hearthgate_models.custom_categories import LinearCategory, parse_categories
from hearthgate_models.decode.formats import load_rare_decoders
from hearthgate_models.embedder.network import Embedder
from hearthgate_models.errors import ModelError

# These are imported on first use, by this module or by PyAV.
LATE_FOR_VIDEO = (
    "hearthgate.scan.sandboxed.video",
    "av.subtitles.stream",
    "av.subtitles.codeccontext",
    "av.subtitles.subtitle",
)


def main(model: Path, private: Path | None = None) -> None:
    supervisor = SupervisorPipe()
    try:
        classifier = Classifier(model)
    except ModelError as error:
        supervisor.send(Fatal(str(error)))
        return
    # The sandbox hides the embedder's file. Without that file, only learning is lost.
    if private:
        with suppress(ModelError):
            classifier.embedder = Embedder(private)
    classifier.ask_second = partial(_ask_second, supervisor, classifier)
    keep_freed_memory()
    give_way()
    supervisor.send(WorkerReady(is_sandboxed=enter_sandbox(private, _load_every_decoder)))
    while True:
        _answer(supervisor, classifier, *supervisor.receive())


def _load_every_decoder() -> None:
    load_rare_decoders()
    for module in LATE_FOR_VIDEO:
        importlib.import_module(module)


def _answer(supervisor: SupervisorPipe, classifier: Classifier, request: Request, data: bytes) -> None:
    """Answer one request. Its data is freed on return, so an idle worker holds no picture."""
    if isinstance(request, LoadCategories):
        classifier.categories = parse_categories(classifier.manifest.embedding_version, data)
        linear = [category.name for category in classifier.categories if isinstance(category, LinearCategory)]
        supervisor.send(CategoriesLoaded(waiting=[] if classifier.embedder else linear))
    elif isinstance(request, Rest):
        release_freed_memory()
        supervisor.send(Done())
    else:
        assert isinstance(request, RunJob)
        classifier.backend.accelerator = partial(_ask_coral, supervisor) if request.use_coral else None
        supervisor.send(_run(classifier, request.job, data))


def _ask_coral(supervisor: SupervisorPipe, tensor: bytes) -> bytes:
    supervisor.send(Infer(), tensor)
    _, outputs = supervisor.receive()
    return outputs


def _ask_second(supervisor: SupervisorPipe, classifier: Classifier, pixels: Image.Image) -> float | None:
    """Pause the job in hand, and do the jobs that come before the answer does."""
    supervisor.send(AskSecondOpinion(), pixels.tobytes())
    accelerator = classifier.backend.accelerator
    while True:
        request, data = supervisor.receive()
        if isinstance(request, SecondScore):
            classifier.backend.accelerator = accelerator
            return request.score
        _answer(supervisor, classifier, request, data)
        del data  # The next request may be long in coming.


def _run(classifier: Classifier, job: Job, data: bytes) -> JobReply:
    if isinstance(job, ScorePicture):
        return score_picture(classifier, job, data)
    # FFmpeg is large, so it is loaded with the first video.
    from hearthgate.scan.sandboxed.video import run_video_job

    return run_video_job(classifier, job, data)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
