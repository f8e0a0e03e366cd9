"""Everything that is measured of one file. This runs in the worker processes."""

import functools
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from hearthgate_models.audit import skin
from hearthgate_models.audit.trials import Scorer, Trial, open_photo, run_trials
from hearthgate_models.classifier import TooSmall
from hearthgate_models.decode.limits import is_too_small
from hearthgate_models.errors import PictureError

TOO_SMALL = "too small to scan"

# Each worker loads the model once.
_scorer = functools.cache(Scorer)


@dataclass(frozen=True)
class AuditJob:
    """One file to examine, with the families of change to try and the photo to pair it with."""

    path: Path
    name: str
    seed: tuple[int, int]  # the audit's seed and the file's number
    families: Collection[str] = ()
    partner: tuple[str, Path] | None = None  # its name and its path


@dataclass(frozen=True)
class Cost:
    """The CPU time that examining took, and how much of it the network used."""

    cpu_seconds: float
    inference_seconds: float
    inferences: int


@dataclass(frozen=True)
class Examined:
    """One file's results: the model's score and grade, the baseline's finding, and each trial."""

    file: str
    score: float
    grade: str
    baseline: skin.Finding
    trials: list[Trial]


def examine(model: Path, job: AuditJob) -> tuple[Examined | str, Cost]:
    """Return the measurements, or why there are none, and what they cost."""
    scorer = _scorer(model)
    scorer.inferences = 0
    scorer.inference_seconds = 0
    start = time.process_time()
    result: Examined | str
    try:
        result = _examine(scorer, job)
    except PictureError as error:
        result = str(error)
    except OSError as error:
        result = error.strerror if error.strerror else str(error)
    return result, Cost(time.process_time() - start, scorer.inference_seconds, scorer.inferences)


def _examine(scorer: Scorer, job: AuditJob) -> Examined:
    data = job.path.read_bytes()
    result = scorer.classifier.assess(data)
    if isinstance(result, TooSmall):
        raise PictureError(TOO_SMALL)
    photo = open_photo(data)
    if is_too_small(photo.size):
        raise PictureError(TOO_SMALL)
    partner = None
    if job.partner:
        name, path = job.partner
        # An unreadable partner is reported in its own turn.
        with suppress(PictureError, OSError):
            other = open_photo(path.read_bytes())
            partner = None if is_too_small(other.size) else (name, other)
    trials = list(run_trials(scorer, photo, partner, job.families, job.seed)) if job.families else []
    return Examined(job.name, result.score, result.grade, skin.inspect(photo), trials)
