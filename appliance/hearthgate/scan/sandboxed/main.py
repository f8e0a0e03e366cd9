"""A worker process: a picture in, a line of JSON back."""

import base64
import io
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from hearthgate.scan.protocol import VIDEO_REQUEST, Option, SupervisorPipe
from hearthgate.scan.sandboxed.sandbox import enter_sandbox
from hearthgate_models.classifier import Classifier, TooSmall
from hearthgate_models.custom_categories import parse_categories
from hearthgate_models.errors import ModelError, PictureError

# Names and pages should not wait for a core that is busy with pictures.
NICENESS = 5


def describe(classifier: Classifier, picture: bytes, options: Option) -> dict[str, Any]:
    try:
        result = classifier.assess(picture)
    except PictureError as error:
        return {"error": str(error), "size": error.size}
    except ModelError:
        return {"error": "the model gave no valid answer", "size": None}
    size = (result.width, result.height)
    if isinstance(result, TooSmall):
        return {"size": size}
    scores = {"score": result.score, "grade": result.grade, "classes": dict(result.classes)}
    scores |= {
        "protected": result.protected,
        "matches": [(each.name, each.unwanted, each.sites, score) for each, score in result.learned],
    }
    highest = max([result.score, *(score for _, score in result.learned)])
    is_flagged = highest >= classifier.manifest.thresholds["untrusted"]
    if is_flagged or Option.EMBED_ONLY_FLAGGED not in options:
        scores["embedding"] = base64.b64encode(result.embedding).decode()
    if is_flagged:
        result.pixels.save(thumbnail := io.BytesIO(), "JPEG", quality=60)
        scores["thumbnail"] = base64.b64encode(thumbnail.getvalue()).decode()
    return {"size": size, "colours": result.colours, **scores}


def _be_first_to_go() -> None:
    """When a huge picture uses up the memory, the kernel should end its worker and nothing else."""
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def main(model: Path, private: Path | None = None) -> None:
    parent = SupervisorPipe()

    def ask_coral(tensor: bytes) -> bytes:
        parent.send({}, tensor)
        return parent.receive()[0]

    try:
        classifier = Classifier(model)
    except ModelError as error:
        parent.send({"fatal": str(error)})
        return
    _be_first_to_go()
    parent.send({"confined": enter_sandbox(private)})
    overlay, _ = parent.receive()  # known by coming first, so that no picture can pass for one
    classifier.categories = parse_categories(classifier.manifest.embedding_version, overlay)
    parent.send({})
    del overlay
    os.nice(NICENESS)
    while True:
        picture, options = parent.receive()
        classifier.backend.accelerator = ask_coral if Option.ACCELERATED in options else None
        if picture.startswith(VIDEO_REQUEST):
            # FFmpeg is large, so it loads with the first video.
            from hearthgate.scan.sandboxed.video import answer

            parent.send({"video": answer(classifier, picture)})
        else:
            parent.send(describe(classifier, picture, options))
        del picture  # an idle worker should not hold the last one


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
