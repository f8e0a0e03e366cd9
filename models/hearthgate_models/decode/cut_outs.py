"""Cut-outs: figures with a clear background, such as emoji and sprites.

The first network sees one as it sees anything: stretched to a square. That makes a hand look like a close-up
of skin. The second opinion is shown it as a page would show it, in its own proportions.
"""

import numpy as np
from PIL import Image, ImageOps

from hearthgate_models.decode.limits import Size
from hearthgate_models.decode.patch import Patch
from hearthgate_models.decode.pixels import on_white

SAMPLED = (64, 64)
# Alpha under the first is clear, and from the second it is solid.
CLEAR = 16
SOLID = 240
# A photo with rounded corners has less clear background than this.
MIN_CLEAR_SHARE = 0.1
# Most cut-outs are partly clear only along their edge. A faded picture is so all over.
MAX_PARTLY_CLEAR_SHARE = 0.2
# A pixel is hidden on white if it is this light there in every channel, and yet shows on black.
WHITE = 235
SHOWS_ON_BLACK = 32
MAX_HIDDEN_SHARE = 0.05


def has_clear_background(patch: Patch) -> bool:
    if patch.image.mode == "RGB":
        return False
    alpha = np.asarray(patch.glance(SAMPLED).getchannel("a"))
    return bool((alpha < CLEAR).mean() >= MIN_CLEAR_SHARE)


def shows_whole_on_white(patch: Patch) -> bool:
    """Return whether a patch is a cut-out, of which a black page would show no more than a white one."""
    if not has_clear_background(patch):
        return False
    sample = patch.glance(SAMPLED)
    levels = np.asarray(sample)
    on_black = levels[..., :3]
    alpha = levels[..., 3]
    is_partly_clear = (alpha >= CLEAR) & (alpha < SOLID)
    is_white = np.asarray(on_white(sample)).min(axis=2) >= WHITE
    is_hidden = is_white & (on_black.max(axis=2) >= SHOWS_ON_BLACK)
    return bool(is_partly_clear.mean() <= MAX_PARTLY_CLEAR_SHARE and is_hidden.mean() <= MAX_HIDDEN_SHARE)


def in_own_proportions(patch: Patch, size: Size) -> Image.Image:
    """Return a cut-out as large as fits `size`, in the middle of a clear background."""
    scale = min(size[0] / patch.size[0], size[1] / patch.size[1])
    width, height = (max(1, round(side * scale)) for side in patch.size)
    return ImageOps.pad(patch.squashed((width, height)), size)
