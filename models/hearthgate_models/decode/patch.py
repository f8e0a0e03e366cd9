"""A rectangle of a picture. Unlike a crop it copies nothing, which matters at 50 megapixels."""

from typing import NamedTuple

from PIL import Image

from hearthgate_models.decode.limits import Size

Box = tuple[int, int, int, int]

# Large pictures are first shrunk by a whole factor, to no less than this multiple of the network's size.
REDUCING_GAP = 2
# A glance reads a grid of this many pixels a side, whatever the picture's size.
GLANCE_SIDE = 32


class Patch(NamedTuple):
    """The pixels of `image` inside `box`, which is left, top, right and bottom."""

    image: Image.Image
    box: Box

    @classmethod
    def whole(cls, image: Image.Image) -> "Patch":
        return cls(image, (0, 0, *image.size))

    @property
    def size(self) -> Size:
        left, top, right, bottom = self.box
        return right - left, bottom - top

    def part(self, left: int, top: int, right: int, bottom: int) -> "Patch":
        """Return a rectangle of this patch, measured from the patch's own corner."""
        x, y = self.box[:2]
        return Patch(self.image, (x + left, y + top, x + right, y + bottom))

    def holds(self, other: "Patch") -> bool:
        """Return whether another patch of the same image lies within this one."""
        left, top, right, bottom = self.box
        return (
            left <= other.box[0] and top <= other.box[1] and other.box[2] <= right and other.box[3] <= bottom
        )

    def grown(self, margin: int) -> "Patch":
        """Return the patch with a margin on each side, as far as its image goes."""
        left, top, right, bottom = self.box
        width, height = self.image.size
        box = (
            max(0, left - margin),
            max(0, top - margin),
            min(width, right + margin),
            min(height, bottom + margin),
        )
        return Patch(self.image, box)

    def copy(self, max_side: int) -> "Patch":
        """Return the patch in an image of its own, with each side shrunk to `max_side` if it is longer."""
        width, height = self.size
        return Patch.whole(self.squashed((min(width, max_side), min(height, max_side))))

    def glance(self, size: Size = (GLANCE_SIDE, GLANCE_SIDE)) -> Image.Image:
        """Return a grid of single pixels, without averaging."""
        return self.image.resize(size, Image.Resampling.NEAREST, self.box)

    def squashed(self, size: Size) -> Image.Image:
        """Return the patch scaled to `size`, whatever its aspect ratio."""
        image = self.image
        width, height = self.size
        across = max(1, width // size[0] // REDUCING_GAP)
        down = max(1, height // size[1] // REDUCING_GAP)
        # Cutting the patch out first keeps the pixels round it from bleeding in.
        if across * down > 1 or self.size != image.size:
            image = image.reduce((across, down), self.box)
        # Pillow's BOX filter shrinks a third quicker than BILINEAR, but makes an enlarged picture blocky.
        shrinking = width >= size[0] and height >= size[1]
        resampling = Image.Resampling.BOX if shrinking else Image.Resampling.BILINEAR
        return image.resize(size, resampling, (0, 0, width / across, height / down))
