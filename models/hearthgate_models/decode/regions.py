"""The regions of one frame that are scored: the picture inside its borders, and the parts of that."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

from hearthgate_models.decode.animation import Frame
from hearthgate_models.decode.borders import has_border, trim
from hearthgate_models.decode.limits import Size
from hearthgate_models.decode.opening import open_image
from hearthgate_models.decode.parts import find_parts
from hearthgate_models.decode.patch import Patch
from hearthgate_models.decode.pixels import normalise

# A still picture has at most this many parts, and so has the first frame of an animation.
MAX_PARTS = 64
# Later frames divide as many again by time on screen, but each may have a 3 x 3.
MIN_PARTS_PER_FRAME = 9
# libjpeg can decode at these fractions of the size, and so much the faster.
JPEG_REDUCTIONS = (1, 2, 4, 8)


class FinerDecode:
    """Decodes a JPEG again, for a network whose input is larger than the coarse decode can fill."""

    def __init__(self, data: bytes, reduction: int) -> None:
        self._data = data
        self._reduction = reduction
        self._decoded: dict[int, Image.Image] = {}

    def filling(self, region: Patch, size: Size) -> Patch:
        """Return a region of the coarse decode with enough pixels to fill `size`, if the file has them."""
        needed = _reduction(region.size, self._reduction, size)
        if needed >= self._reduction:
            return region
        if needed not in self._decoded:
            self._decoded[needed] = _decoded(open_image(self._data), needed)
        image = self._decoded[needed]
        left, top, right, bottom = (edge * self._reduction // needed for edge in region.box)
        return Patch(image, (left, top, min(right, image.width), min(bottom, image.height)))


@dataclass(frozen=True)
class Regions:
    """What was found in one frame. `inner` and `parts` are scored."""

    whole: Patch
    inner: Patch  # the frame without its borders
    parts: list[Patch]
    reduction: int  # how many times smaller than the file these patches were decoded
    finer_decode: FinerDecode | None = None  # for a JPEG that was decoded coarsely

    def with_shares(self) -> Iterator[tuple[Patch, float]]:
        """Yield each region to score, with its share. The parts share the frame equally."""
        yield self.inner, 1
        for part in self.parts:
            yield part, 1 / len(self.parts)


def find_regions(frame: Frame, data: bytes, target: Size, *, is_first: bool = True) -> Regions:
    """Find the regions of a frame of the file `data`.

    A JPEG is decoded as coarsely as still fills `target`, and decoded again if a region needs more detail.
    """
    budget = MAX_PARTS if is_first else max(MIN_PARTS_PER_FRAME, int(MAX_PARTS * frame.share))
    if not isinstance(frame.image, JpegImageFile):
        return _divide(frame.image, budget, 1)
    regions = _divide(frame.image, budget, _reduction(frame.image.size, 1, target))
    while regions.reduction > 1:
        needed = min(
            _reduction(region.size, regions.reduction, target) for region, _ in regions.with_shares()
        )
        # A picture in a wide border may have shrunk to a speck, too small to be found.
        if regions.inner is regions.whole and has_border(regions.whole):
            needed = 1
        if needed >= regions.reduction:
            break
        regions = _divide(open_image(data), budget, needed)
    if regions.reduction > 1:
        return replace(regions, finer_decode=FinerDecode(data, regions.reduction))
    return regions


def has_parts(image: Image.Image, reduction: int) -> bool:
    """Return whether a picture that was shrunk `reduction` times has parts, which would need more detail."""
    return bool(find_parts(trim(Patch.whole(normalise(image))), MAX_PARTS, reduction))


def _reduction(size: Size, applied: int, target: Size) -> int:
    """Return the most that a region can be reduced and still fill the target."""
    room = min(size[0] * applied / target[0], size[1] * applied / target[1])
    return max(reduction for reduction in JPEG_REDUCTIONS if reduction <= max(1, room))


def _decoded(image: Image.Image, reduction: int) -> Image.Image:
    if reduction > 1:
        image.draft(None, (image.width // reduction, image.height // reduction))
    return normalise(image)


def _divide(image: Image.Image, budget: int, reduction: int) -> Regions:
    whole = Patch.whole(_decoded(image, reduction))
    inner = trim(whole)
    return Regions(whole, inner, find_parts(inner, budget, reduction), reduction)
