"""Running a job of learning in a subprocess. This module is light, so that a service can import it."""

import json
import os
import subprocess
import sys
from enum import StrEnum
from pathlib import Path
from typing import Any

from hearthgate.control.client import ProxyControl
from hearthgate.errors import UserError
from hearthgate_models.library import current_model
from hearthgate_models.manifest import load_manifest

JOB_SECONDS = 15 * 60
MAX_CLUSTERS = 100


class LearningJob(StrEnum):
    """What the subprocess can do. `main` has a function for each, which takes the job's options."""

    SET_UP = "set-up"
    CLUSTER = "cluster"
    TRAIN = "train"


def legacy_version(state_dir: Path) -> str:
    """Return the version of the legacy embeddings that the current model can use."""
    return load_manifest(current_model(state_dir)).embedding_version


def run_job(state_dir: Path, job: LearningJob, **options: object) -> Any:
    """Run a job and return its result, blocking for up to `JOB_SECONDS`. Raises `UserError` if it fails."""
    # The latest embeddings are still in the proxy's memory.
    ProxyControl(state_dir).save_embeddings()
    # -P keeps the working folder off the import path.
    program = [sys.executable, "-P", "-m", "hearthgate.learning.main"]
    command = [*program, str(state_dir), job, json.dumps(options)]
    one_core = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    try:
        done = subprocess.run(command, capture_output=True, text=True, env=one_core, timeout=JOB_SECONDS)
    except subprocess.TimeoutExpired:
        raise UserError("Learning took too long, and was stopped. Nothing was changed.") from None
    if done.returncode:
        _, _, last_line = done.stderr.strip().rpartition("\n")
        # A subprocess that was killed, as for want of memory, has said nothing.
        raise UserError(last_line or "Learning was stopped. Nothing was changed.")
    return json.loads(done.stdout)
