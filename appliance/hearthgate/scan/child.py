"""A worker process: length-prefixed pictures on standard input, a line of JSON for each on the output."""

import base64
import io
import json
import os
import signal
import sys
from pathlib import Path
from typing import Any

from hearthgate_models.classifier import Classifier, TooSmall
from hearthgate_models.errors import ModelError, PictureError

LENGTH_BYTES = 4
# Names and pages should not wait for a core that is busy with pictures.
NICENESS = 5


def describe(classifier: Classifier, picture: bytes) -> dict[str, Any]:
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
    if result.score >= classifier.manifest.thresholds["untrusted"]:
        result.pixels.save(thumbnail := io.BytesIO(), "JPEG", quality=60)
        scores["thumbnail"] = base64.b64encode(thumbnail.getvalue()).decode()
    return {"size": size, "colours": result.colours, **scores}


def main(model: Path) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which then ends its workers
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # whatever a C library prints must not be taken for a reply
    try:
        classifier = Classifier(model)
    except ModelError as error:
        replies.write(json.dumps({"error": str(error)}) + "\n")
        return
    replies.write("{}\n")
    os.nice(NICENESS)
    while length := sys.stdin.buffer.read(LENGTH_BYTES):
        reply = describe(classifier, sys.stdin.buffer.read(int.from_bytes(length)))
        replies.write(json.dumps(reply) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
