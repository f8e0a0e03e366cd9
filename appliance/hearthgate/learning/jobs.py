"""Starting the heavy work in a process of its own."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from hearthgate.control.client import ProxyControl
from hearthgate.errors import UserError
from hearthgate_models.library import current_model
from hearthgate_models.manifest import Manifest, load_manifest

JOB_SECONDS = 15 * 60
MAX_CLUSTERS = 100


def learning_model(state_dir: Path) -> Manifest:
    manifest = load_manifest(current_model(state_dir))
    if not manifest.space:
        raise UserError(f"The model {manifest.name} puts out no embeddings, so it cannot learn.")
    return manifest


def run_job(state_dir: Path, job: str, **options: object) -> Any:
    ProxyControl(state_dir).save_embeddings()
    command = [
        sys.executable,
        "-P",
        "-m",
        "hearthgate.learning.main",
        str(state_dir),
        job,
        json.dumps(options),
    ]
    one_core = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    try:
        done = subprocess.run(command, capture_output=True, text=True, env=one_core, timeout=JOB_SECONDS)
    except subprocess.TimeoutExpired:
        raise UserError("Learning took too long, and was stopped. Nothing was changed.") from None
    if done.returncode:
        raise UserError(
            done.stderr.strip().rpartition("\n")[2] or "Learning was stopped. Nothing was changed."
        )
    return json.loads(done.stdout)
