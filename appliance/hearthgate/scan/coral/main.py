"""The one process that opens the Edge TPU: an input tensor in, all of the network's outputs back.

An empty request asks for a self-test. It never sees an encoded picture from the network.
"""

import os
import sys
from functools import partial
from pathlib import Path

from hearthgate.scan.protocol import SupervisorPipe
from hearthgate_models.backend import CpuBackend
from hearthgate_models.bench import median_ms
from hearthgate_models.edgetpu.backend import EdgeTpuBackend
from hearthgate_models.edgetpu.self_test import CheckedBackend
from hearthgate_models.errors import ModelError
from hearthgate_models.manifest import load_manifest
from hearthgate_models.runtime import coral_runtime

TIMED_RUNS = 9


def serve(parent: SupervisorPipe, model: Path, compiled: Path, device: str) -> None:
    manifest = load_manifest(model)
    chip = EdgeTpuBackend(compiled.read_bytes(), manifest.input, device)
    checked = CheckedBackend(chip, CpuBackend(manifest.network.read(model), manifest.input, coral_runtime()))
    card = checked.cards[0]
    parent.send({"input_bytes": len(card), "inference_ms": median_ms(partial(chip.infer, card), TIMED_RUNS)})
    while True:
        tensor, _ = parent.receive()
        if tensor:
            parent.send({}, checked.infer(tensor))
        else:
            checked.check()
            parent.send({})


def main(model: str, compiled: str, device: str) -> None:
    parent = SupervisorPipe()
    try:
        serve(parent, Path(model), Path(compiled), device)
    except (ModelError, RuntimeError, OSError) as error:
        parent.send({"fatal": str(error)})
        os._exit(1)  # a delegate that has failed may hang or crash as it is destroyed


if __name__ == "__main__":
    main(*sys.argv[1:])
