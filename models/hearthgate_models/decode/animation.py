"""Chooses the frames of an animation to score: some by time on screen, the rest by change."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from hearthgate_models.decode.limits import MEGAPIXEL, area, check_frames, is_too_small
from hearthgate_models.decode.patch import Patch
from hearthgate_models.decode.pixels import level_differences, normalise

MAX_CHOSEN_FRAMES = 12
# This many frames are spread evenly over the running time, so any scene that lasts a fifth of it is seen.
FRAMES_BY_TIME = 5
# Frames whose glances differ by less than this, in mean levels, show the same thing.
MIN_CHANGE = 1.0
# A cut between two shots is a change of at least this much, and of this many times the usual change.
MIN_CUT = 16
CUT_TIMES_USUAL = 2
# Browsers show a frame that asks for 10 ms or less for 100 ms.
MAX_IGNORED_MS = 10
DEFAULT_MS = 100
LOOP_FOR_EVER = 0
# An animation with no more pixels than this, in all its frames, is held whole. A pixel takes four bytes.
MAX_HELD_MEGAPIXELS = 12

# A player runs an animation from the start. Each composited frame is valid until the next is asked for.
Player = Callable[[], Iterator[Image.Image]]


@dataclass(frozen=True)
class Frame:
    """One image to score: a still picture, a frame of an animation or an entry of an icon."""

    image: Image.Image
    share: float = 1  # how much of the file this frame and the frames most like it stand for


def choose_frames(play: Player, stated_count: int = 0) -> Iterator[Frame]:
    """Yield the frames to score. Raises `PictureError` if the animation is over the limits.

    A short animation is held while its frames are chosen. A long one is played a second time to collect
    them, so that memory holds one frame at a time.
    """
    held: list[Image.Image] | None = []
    indices = []
    glances = []
    durations = []
    endless = False
    for index, image in enumerate(play()):
        check_frames(index + 1, image.size)
        if max(stated_count, index + 1) * area(image.size) > MAX_HELD_MEGAPIXELS * MEGAPIXEL:
            held = None
        elif held is not None:
            held.append(image.copy())
        if is_too_small(image.size):
            continue
        indices.append(index)
        glance = normalise(Patch.whole(image).glance()).convert("RGBA")
        glances.append(np.asarray(glance).ravel())
        duration = image.info.get("duration", 0)
        durations.append(duration if duration > MAX_IGNORED_MS else DEFAULT_MS)
        endless |= image.info.get("loop") == LOOP_FOR_EVER
    if not indices:
        return
    if not endless:
        durations[-1] = sum(durations)  # The last frame stays on screen.
    chosen = _choose(np.array(glances), np.array(durations))
    shares = {indices[position]: share for position, share in chosen.items()}
    for index, image in enumerate(itertools.islice(held or play(), max(shares) + 1)):
        if index in shares:
            yield Frame(image, shares[index])


def _choose(glances: NDArray[np.uint8], durations: NDArray[np.float64]) -> dict[int, float]:
    """Return the chosen frames' shares, by position.

    A share is that of the running time, but each shot counts for no less than an equal part. A brief shot
    is only one more chance of a false block, and need not be surer for the many frames round it.
    """
    # Each frame's stand-in is the chosen frame that is most like it, and its change is how far they differ.
    stand_in = np.zeros(len(glances), int)
    change = np.full(len(glances), np.inf)

    def take(frame: int) -> None:
        if change[frame] >= MIN_CHANGE:
            distances = level_differences(glances, glances[frame]).mean(axis=1)
            stand_in[distances < change] = frame
            np.minimum(change, distances, out=change)

    moments = (np.arange(FRAMES_BY_TIME) + 0.5) / FRAMES_BY_TIME * durations.sum()
    # The first frame is what a paused animation shows, and is an APNG's default image.
    take(0)
    take(int(durations.argmax()))
    for frame in np.searchsorted(durations.cumsum(), moments):
        take(frame)
    for _ in range(MAX_CHOSEN_FRAMES - len(set(stand_in))):
        unseen = np.where(change >= MIN_CHANGE, change * durations, 0)
        take(int(unseen.argmax()))
    shares = np.bincount(stand_in, durations) / durations.sum()
    chosen = np.flatnonzero(shares)
    shots = _shots(glances)
    shot_shares = np.bincount(shots[chosen], shares[chosen])
    floors = shares[chosen] / shot_shares[shots[chosen]] / (shots[-1] + 1)
    return dict(zip(chosen.tolist(), np.maximum(shares[chosen], floors).tolist(), strict=True))


def _shots(glances: NDArray[np.uint8]) -> NDArray[np.int64]:
    """Return the number of each frame's shot, from 0."""
    changes = level_differences(glances[1:], glances[:-1]).mean(axis=1)
    usual = np.median(changes) if changes.size else 0
    return np.cumsum([0, *(changes >= max(MIN_CUT, CUT_TIMES_USUAL * usual))])
