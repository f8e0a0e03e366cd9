"""A short audit on generated pictures, which needs neither photos nor SciPy."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from hearthgate_models.audit.changes import FAMILY_OF, encode
from hearthgate_models.audit.trials import Scorer, run_trials

PATTERNS = 6
PATTERN_SIZE = (320, 240)
FAMILIES = ("padding", "mirroring", "brightness", "jpeg", "gutter-card")
MAX_PADDING_FLIPS = 0.005


@dataclass(frozen=True)
class QuickAudit:
    """The result of a quick audit. `model use` refuses a model that has any fault."""

    flips: dict[str, float]  # the share of all zones' verdicts that flip, by family of change
    faults: list[str]


def quick_audit(model: Path) -> QuickAudit:
    scorer = Scorer(model)
    thresholds = scorer.classifier.manifest.thresholds
    patterns = [_pattern(seed) for seed in range(PATTERNS)]
    flipped: dict[str, list[bool]] = defaultdict(list)
    for seed, pattern in enumerate(patterns):
        for trial in run_trials(scorer, pattern, None, FAMILIES, (0, seed)):
            flipped[FAMILY_OF[trial.change]] += [trial.flips_at(limit) for limit in thresholds.values()]
    flips = {family: float(np.mean(flags)) for family, flags in flipped.items()}
    faults = []
    if flips["padding"] > MAX_PADDING_FLIPS:
        faults.append(f"plain padding flips {flips['padding']:.1%} of its verdicts")
    if min(scorer.score(encode(pattern)) for pattern in patterns) >= thresholds["trusted"]:
        faults.append("it blocks every harmless pattern even in trusted, so check the order of its classes")
    return QuickAudit(flips, faults)


def _pattern(seed: int) -> Image.Image:
    """Return coloured noise at several scales, which excites a network more like a photo than static does."""
    random = np.random.default_rng(seed)
    octaves = [
        np.asarray(Image.fromarray(random.integers(0, 256, (side, side, 3), np.uint8)).resize(PATTERN_SIZE))
        for side in (3, 9, 27, 81)
    ]
    return Image.fromarray(np.average(octaves, axis=0, weights=(5, 3, 2, 1)).astype(np.uint8))
