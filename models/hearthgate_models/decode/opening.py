"""Opens a file with one of Pillow's own decoders, which reads its header and no pixels."""

import io
import warnings

from PIL import (
    AvifImagePlugin,
    BmpImagePlugin,
    CurImagePlugin,
    GifImagePlugin,
    Image,
    JpegImagePlugin,
    PngImagePlugin,
    TiffImagePlugin,
    WebPImagePlugin,
)

# Naming the plug-ins keeps Pillow's other decoders unloaded and out of a web page's reach.
FORMATS = [
    str(plugin.format)
    for plugin in (
        JpegImagePlugin.JpegImageFile,
        PngImagePlugin.PngImageFile,
        GifImagePlugin.GifImageFile,
        WebPImagePlugin.WebPImageFile,
        AvifImagePlugin.AvifImageFile,
        BmpImagePlugin.BmpImageFile,
        CurImagePlugin.CurImageFile,
        TiffImagePlugin.TiffImageFile,
    )
]

# There is already a worker for each core, and more threads only cost more.
AvifImagePlugin.DEFAULT_MAX_THREADS = 1
# Odd metadata is routine on the web, and would fill the log.
warnings.filterwarnings("ignore", module=r"PIL\.")


def open_image(data: bytes) -> Image.Image:
    return Image.open(io.BytesIO(data), formats=FORMATS)
