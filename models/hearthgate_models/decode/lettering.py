"""Tells text and logos from pictures, so that they are not scored as parts."""

import itertools

import numpy as np

from hearthgate_models.decode.patch import Patch
from hearthgate_models.decode.pixels import on_white

# Text and logos are mostly paper, and nearly all paper and ink. A shade is this many levels wide.
SHADE_LEVELS = 4
MIN_PAPER_SHARE = 2 / 3
MIN_PAPER_AND_INK_SHARE = 0.85
# Small print has less paper, but is known by its lines. They are at most this many pixels tall, and the rows
# between them are nearly all within this many levels of the paper.
MAX_PRINT_HEIGHT = 44
MAX_PAPER_RIPPLE = 12
MIN_BLANK_SHARE = 0.9
MIN_PRINT_PAPER_SHARE = 0.25
PRINT_SAMPLES = 64


def is_lettering(patch: Patch) -> bool:
    """Return whether a patch looks like text or a logo. Its commonest shade is paper, and the next is ink."""
    brightness = np.asarray(on_white(patch.glance()).convert("L")).ravel()
    shade_counts = np.bincount(brightness // SHADE_LEVELS, minlength=2)
    ink, paper = np.sort(shade_counts)[-2:] / len(brightness)
    return bool(paper >= MIN_PAPER_SHARE or paper + ink >= MIN_PAPER_AND_INK_SHARE)


def is_small_print(patch: Patch, reduction: int) -> bool:
    """Return whether a patch is lines of text, with nothing among them that is tall enough to be a picture.

    A page's paragraphs would otherwise count as parts, and leave its one photo a small share.
    """
    brightness = np.asarray(on_white(patch.glance((PRINT_SAMPLES, patch.size[1]))).convert("L"), np.int16)
    counts = np.bincount(brightness.ravel())
    paper = counts.argmax()
    if counts[max(0, paper - 1) : paper + 2].sum() < MIN_PRINT_PAPER_SHARE * brightness.size:
        return False
    is_blank = (np.abs(brightness - paper) <= MAX_PAPER_RIPPLE).mean(axis=1) >= MIN_BLANK_SHARE
    heights = [len(list(run)) for blank, run in itertools.groupby(is_blank.tolist()) if not blank]
    return len(heights) > 1 and max(heights) * reduction <= MAX_PRINT_HEIGHT
