"""A drawing of hills under a sky: an ordinary picture that every zone passes.

The demo gallery and the set-up page show it beside a test card. It is drawn so that no photo is shipped.
"""

import io
import math

from PIL import Image, ImageDraw, ImageOps

# Each sky fades from its first colour at the top to its second at the bottom.
SKIES = {
    "morning": ("#5b9be0", "#dff0ff"),
    "noon": ("#2f7fd8", "#a8d8f8"),
    "night": ("#0b1533", "#35508c"),
}

_WIDTH = 480
_HEIGHT = 320
_HILLS_FAR_TO_NEAR = ("#6f8fa8", "#47785a", "#2c5a3a")


def landscape(sky: tuple[str, str]) -> bytes:
    """Draw the picture under one of the `SKIES`, and return it as a JPEG."""
    picture = ImageOps.colorize(Image.linear_gradient("L").resize((_WIDTH, _HEIGHT)), *sky)
    draw = ImageDraw.Draw(picture)
    draw.circle((360, 70), radius=28, fill="#fffbe0")
    for nearness, colour in enumerate(_HILLS_FAR_TO_NEAR):
        # Each ridge is a sine wave. A nearer one is lower in the picture, and has wider hills.
        level = 170 + 45 * nearness
        stretch = 35 + 20 * nearness
        ridge = [(x, level + 22 * math.sin(x / stretch + nearness)) for x in range(_WIDTH + 1)]
        draw.polygon([*ridge, (_WIDTH, _HEIGHT), (0, _HEIGHT)], colour)
    encoded = io.BytesIO()
    picture.save(encoded, "JPEG", quality=88)
    return encoded.getvalue()
