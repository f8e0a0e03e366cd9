"""Chooses the frames of an animation to score: some by time on screen, the rest by change."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from hearthgate_models.decode.limits import check_frames, is_too_small
from hearthgate_models.decode.patch import Patch
from hearthgate_models.decode.pixels import level_differences, normalise

MAX_CHOSEN_FRAMES = 12
# Spread evenly over the running time, so that any scene which lasts a fifth of it is seen.
FRAMES_BY_TIME = 5
# Frames whose glances differ by less than this, in mean levels, show the same thing.
MIN_CHANGE = 1.0
# Browsers show a frame that asks for 10 ms or less for 100 ms.
MAX_IGNORED_MS = 10
DEFAULT_MS = 100

# Plays an animation from the start. Each composited frame is valid until the next is asked for.
Player = Callable[[], Iterator[Image.Image]]


@dataclass(frozen=True)
class Frame:
    image: Image.Image
    share: float = 1  # of the running time, counting the frames that are most like it


def choose_frames(play: Player) -> Iterator[Frame]:
    """Play twice, once to choose and once to collect, so that only one frame is in memory at a time."""
    indices, glances, durations, endless = [], [], [], False
    for index, image in enumerate(play()):
        check_frames(index + 1, image.size)
        if is_too_small(image.size):
            continue
        indices.append(index)
        glances.append(np.asarray(normalise(Patch.whole(image).glance()).convert("RGBA")).ravel())
        duration = image.info.get("duration", 0)
        durations.append(duration if duration > MAX_IGNORED_MS else DEFAULT_MS)
        endless |= image.info.get("loop") == 0
    if not indices:
        return
    if not endless:
        durations[-1] = sum(durations)  # the last frame stays on screen
    shares = {indices[at]: share for at, share in _choose(np.array(glances), np.array(durations)).items()}
    for index, image in enumerate(itertools.islice(play(), max(shares) + 1)):
        if index in shares:
            yield Frame(image, shares[index])


def _choose(glances: NDArray[np.uint8], durations: NDArray[np.float64]) -> dict[int, float]:
    """Return the chosen frames' shares of the running time, by position."""
    change = np.full(len(glances), np.inf)  # from the most similar chosen frame
    stand_in = np.zeros(len(glances), int)

    def take(frame: int) -> None:
        if change[frame] >= MIN_CHANGE:
            distances = level_differences(glances, glances[frame]).mean(axis=1)
            stand_in[distances < change] = frame
            np.minimum(change, distances, out=change)

    moments = (np.arange(FRAMES_BY_TIME) + 0.5) / FRAMES_BY_TIME * durations.sum()
    # The first frame is what a paused animation shows, and is an APNG's default image.
    for frame in (0, int(durations.argmax()), *np.searchsorted(durations.cumsum(), moments)):
        take(frame)
    for _ in range(MAX_CHOSEN_FRAMES - len(set(stand_in))):
        take(int(np.where(change >= MIN_CHANGE, change * durations, 0).argmax()))
    shares = np.bincount(stand_in, durations) / durations.sum()
    return {int(frame): float(shares[frame]) for frame in np.flatnonzero(shares)}
