"""The second network's process: `python -m hearthgate.scan.sandboxed.second_opinion MODEL [PRIVATE_FOLDER]`.

It gets decoded pixels and no files. They come from a worker that may have been subverted, so it is
sandboxed too.
"""

import io
import math
import sys
from pathlib import Path

from PIL import Image

from hearthgate.scan.pipe import SupervisorPipe
from hearthgate.scan.protocol import Done, Fatal, SecondScore, SelfTest, WorkerReady
from hearthgate.scan.sandboxed.sandbox import enter_sandbox, give_way
from hearthgate_models.cards import card
from hearthgate_models.errors import ModelError
from hearthgate_models.manifest import load_manifest
from hearthgate_models.second_opinion import SecondNetwork

# A network that called everything safe would clear everything. These two must get different scores, and
# go on getting the same two.
TEST_CARDS = ("explicit", "plain")
TOLERANCE = 1e-3


def serve(supervisor: SupervisorPipe, model: Path, private: Path | None) -> None:
    network = SecondNetwork(model, load_manifest(model))
    size = network.predictor.backend.size
    cards = [Image.open(io.BytesIO(card(name))).convert("RGB").resize(size) for name in TEST_CARDS]
    expected = [network.raw_score(pixels) for pixels in cards]
    if len(set(expected)) == 1:
        raise ModelError("it gives one answer for every test card")
    give_way()
    supervisor.send(WorkerReady(is_sandboxed=enter_sandbox(private)))
    while True:
        request, levels = supervisor.receive()
        if isinstance(request, SelfTest):
            for pixels, score in zip(cards, expected, strict=True):
                if not math.isclose(network.raw_score(pixels), score, rel_tol=TOLERANCE):
                    raise ModelError("it gave wrong answers for the test cards")
            supervisor.send(Done())
        else:
            supervisor.send(SecondScore(network.raw_score(Image.frombytes("RGB", size, levels))))


def main(model: Path, private: Path | None = None) -> None:
    supervisor = SupervisorPipe()
    try:
        serve(supervisor, model, private)
    except ModelError as error:
        supervisor.send(Fatal(str(error)))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
