"""The pictures on a PDF's pages.

A picture is not extracted but drawn, by rendering its part of the page. So masks, colour spaces, clipping
and placement come out as they do in a viewer. Chrome's viewer is this same library.
"""

import io
import math
import zlib
from collections.abc import Hashable, Iterator
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

import pypdfium2 as pdfium
import pypdfium2.raw as raw
from PIL import Image, ImageChops, ImageFilter

from hearthgate.content.documents import DOCUMENT_SNIFF_BYTES
from hearthgate.policy.document_scans import Fault
from hearthgate.scan.document_limits import MAX_MEMBERS, MAX_PAGES, MAX_PDF_MEGAPIXELS
from hearthgate.scan.sandboxed.documents.boxes import Box, joined, union
from hearthgate.scan.sandboxed.documents.sampling import Candidate, is_full_size
from hearthgate.scan.sandboxed.documents.survey import Part, Survey, UnreadError, within
from hearthgate_models.decode.limits import MEGAPIXEL, Size, area, is_too_small

# Whatever its paper, a page is taken to be shown with this many pixels along its longer side.
PAGE_SIDE = 1000
# A picture is drawn with its own pixels, up to this many along a side, which leaves detail for its parts.
MAX_DRAWN_SIDE = 1024
# With this many small pictures, a page may hold a mosaic, so they are also drawn together.
MOSAIC_PIECES = 9
# A glance at a page has one pixel for this many.
GLANCE_REDUCTION = 10
# In a glance, text differs from the paper by less than this, or in patches that are narrower than this.
INK_LEVEL = 40
INK_PATCH = 7
# A table or a diagram has fewer colours than this in a glance.
MIN_PAINTED_COLOURS = 256

_LOCKED = (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY)
_WHITE = (255, 255, 255, 255)


class _Placed(NamedTuple):
    """One image where a page shows it."""

    image: pdfium.PdfImage
    box: Box
    pixels: Size
    turn: Image.Transpose | None
    """What takes it from how it is shown to how it is stored."""


class Pdf:
    """An open PDF, and the pictures on those of its pages that have been surveyed."""

    def __init__(self, data: bytes, place: str, survey: Survey) -> None:
        try:
            self._document = pdfium.PdfDocument(data)
        except pdfium.PdfiumError as error:
            if error.err_code in _LOCKED:
                raise UnreadError(Fault.ENCRYPTED, "it needs a password") from error
            raise
        self._place = place
        self._survey = survey
        self._showings: dict[Hashable, dict[int, list[Candidate]]] = {}
        self.page_count = len(self._document)
        survey.count("pages", self.page_count, MAX_PAGES)

    def survey_page(self, index: int) -> None:
        with closing(self._flattened_page(index)) as page:
            size = _shown_size(page)
            placed = list(_placed_images(page))
            for one in placed:
                self._add_image(index, one)
            boxes = [one.box for one in placed]
            wholes = set(joined(boxes)) - set(boxes)
            small = [box for box in boxes if not is_full_size(box.size)]
            if len(small) >= MOSAIC_PIECES:
                wholes.add(union(small))
            for one in placed:
                raw.FPDFPageObj_SetIsActive(one.image, False)
            wholes.update(_painted_boxes(page))
        for box in sorted(wholes):
            box = box.clipped(*size)
            if is_full_size(box.size):
                self._add((index, box), index, box, box.pixels)

    def candidates(self) -> Iterator[Candidate]:
        """Yield each picture. One that repeats is taken where it is first and last shown.

        A slide may cover a picture that a later one reveals.
        """
        for showings in self._showings.values():
            for index in {min(showings), max(showings)}:
                yield from showings[index]

    def attachments(self) -> list[Part]:
        count = self._document.count_attachments()
        self._survey.count("files", count, MAX_MEMBERS)
        parts = []
        for attachment in map(self._document.get_attachment, range(count)):
            try:
                data = bytes(attachment.get_data())
            except pdfium.PdfiumError:  # It is empty, or it is a link to a file elsewhere.
                continue
            self._survey.hold(len(data))
            parts.append(Part.holding(attachment.get_name(), data))
        return parts

    def _flattened_page(self, index: int) -> pdfium.PdfPage:
        """Load a page, with its stamps and form fields made part of its content."""
        page = self._document[index]
        if not _has_drawn_annotations(page):
            return page
        with closing(page):
            raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY)
        return self._document[index]

    def _add_image(self, index: int, placed: _Placed) -> None:
        if area(placed.pixels) > MAX_PDF_MEGAPIXELS * MEGAPIXEL:
            raise UnreadError(Fault.BOMB, f"it holds a picture of over {MAX_PDF_MEGAPIXELS} megapixels")
        shown = placed.box.pixels
        if is_full_size(shown) and not is_full_size(placed.pixels):
            # The detail may be in its mask, of which PDFium tells nothing.
            self._add((index, placed.box), index, placed.box, shown, placed.turn)
        elif not (is_too_small(placed.pixels) or is_too_small(shown)):
            key = (zlib.crc32(placed.image.get_data()), shown, placed.turn)
            self._add(key, index, placed.box, placed.pixels, placed.turn)

    def _add(
        self, key: Hashable, index: int, box: Box, pixels: Size, turn: Image.Transpose | None = None
    ) -> None:
        place = within(self._place, f"page {index + 1}")
        # A turned picture may be stored upright, for a reader who turns the page, or be shown upright.
        self._showings.setdefault(key, {})[index] = [
            Candidate(place, box.size, partial(self._draw, index, box, pixels, each))
            for each in dict.fromkeys((None, turn))
        ]

    def _draw(self, index: int, box: Box, pixels: Size, turn: Image.Transpose | None) -> bytes:
        with closing(self._document[index]) as page:
            picture = _render(page, box, _drawn_size(box, pixels))
            if picture.getcolors(1):
                _check_images(page, box)
        if turn is not None:
            picture = picture.transpose(turn)
        bitmap = io.BytesIO()
        picture.save(bitmap, "BMP")
        return bitmap.getvalue()


def may_be_pdf(data: bytes) -> bool:
    return b"%PDF-" in data[:DOCUMENT_SNIFF_BYTES]


def _shown_size(page: pdfium.PdfPage) -> tuple[float, float]:
    width, height = page.get_size()
    scale = PAGE_SIDE / max(width, height)
    return width * scale, height * scale


def _to_screen(page: pdfium.PdfPage) -> pdfium.PdfMatrix:
    """Return the matrix from a page's own space to pixels from its top left, as it is cropped and turned."""
    left, bottom, right, top = page.get_bbox()
    width, height = _shown_size(page)
    unit = pdfium.PdfMatrix().translate(-left, -bottom).scale(1 / (right - left), 1 / (top - bottom))
    turned = unit.translate(-0.5, -0.5).rotate(page.get_rotation()).translate(0.5, -0.5)
    return turned.scale(width, -height)


def _placed_images(page: pdfium.PdfPage) -> Iterator[_Placed]:
    """Yield the images that are on a page, inline ones and those in forms included."""
    size = _shown_size(page)
    objects = map(partial(raw.FPDFPage_GetObject, page.raw), range(raw.FPDFPage_CountObjects(page)))
    for image, matrix in _images_among(page, objects, _to_screen(page)):
        box = Box.around(matrix.on_point(x, y) for x in (0, 1) for y in (0, 1)).clipped(*size)
        if min(box.size) > 0:
            yield _Placed(image, box, image.get_px_size(), _turn_of(matrix))


def _images_among(
    page: pdfium.PdfPage, objects: Iterator[Any], outer: pdfium.PdfMatrix
) -> Iterator[tuple[pdfium.PdfImage, pdfium.PdfMatrix]]:
    """A page has thousands of objects, so only images and forms are wrapped in pypdfium2's classes."""
    for handle in objects:
        kind = raw.FPDFPageObj_GetType(handle)
        if kind not in (raw.FPDF_PAGEOBJ_IMAGE, raw.FPDF_PAGEOBJ_FORM):
            continue
        wrapped = pdfium.PdfObject(handle, page=page)
        matrix = wrapped.get_matrix().multiply(outer)
        if kind == raw.FPDF_PAGEOBJ_IMAGE:
            yield wrapped, matrix
        else:
            inner = map(
                partial(raw.FPDFFormObj_GetObject, handle), range(raw.FPDFFormObj_CountObjects(handle))
            )
            yield from _images_among(page, inner, matrix)


def _turn_of(matrix: pdfium.PdfMatrix) -> Image.Transpose | None:
    """Return the quarter turn or flip that most nearly undoes an image's placement. A mirror needs none."""
    if abs(matrix.d) >= abs(matrix.c):
        is_upright = matrix.d < 0
        if is_upright:
            return None
        return Image.Transpose.FLIP_TOP_BOTTOM if matrix.a > 0 else Image.Transpose.ROTATE_180
    # The image's top points to the right, or to the left.
    return Image.Transpose.ROTATE_90 if matrix.c > 0 else Image.Transpose.ROTATE_270


def _has_drawn_annotations(page: pdfium.PdfPage) -> bool:
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        kind = raw.FPDFAnnot_GetSubtype(annotation)
        raw.FPDFPage_CloseAnnot(annotation)
        if kind != raw.FPDF_ANNOT_LINK:
            return True
    return False


def _painted_boxes(page: pdfium.PdfPage) -> Iterator[Box]:
    """Yield the part of a page that looks like a picture at a glance, though it is made of no image.

    That finds patterns, shadings, glyphs that are bitmaps, and detailed vector art.
    """
    whole = Box(0, 0, *_shown_size(page))
    width, height = (math.ceil(side / GLANCE_REDUCTION) for side in whole.size)
    glance = _render(page, whole, (width, height))
    if glance.getcolors(MIN_PAINTED_COLOURS):
        return
    paper = Image.new("RGB", glance.size, glance.getpixel((0, 0)))
    ink = ImageChops.difference(glance, paper).convert("L").filter(ImageFilter.BoxBlur(1))
    patches = ink.point(lambda level: 255 * (level > INK_LEVEL)).filter(ImageFilter.MinFilter(INK_PATCH))
    if found := patches.getbbox():
        left, top, right, bottom = (edge * GLANCE_REDUCTION for edge in found)
        margin = INK_PATCH * GLANCE_REDUCTION / 2
        if not glance.crop(found).getcolors(MIN_PAINTED_COLOURS // 2):
            yield Box(left - margin, top - margin, right + margin, bottom + margin)


def _drawn_size(box: Box, pixels: Size) -> Size:
    """Return a size with the box's proportions and the picture's number of pixels."""
    width, height = box.size
    scale = min(math.sqrt(area(pixels) / (width * height)), MAX_DRAWN_SIDE / max(width, height))
    return max(1, round(width * scale)), max(1, round(height * scale))


def _render(page: pdfium.PdfPage, box: Box, size: Size) -> Image.Image:
    page_width, page_height = page.get_size()
    to_box = pdfium.PdfMatrix().scale(*[PAGE_SIDE / max(page_width, page_height)] * 2)
    to_box = to_box.translate(-box.left, -box.top).scale(size[0] / box.size[0], size[1] / box.size[1])
    with closing(pdfium.PdfBitmap.new_native(*size, raw.FPDFBitmap_BGR)) as bitmap:
        bitmap.fill_rect(_WHITE, 0, 0, *size)
        clip = raw.FS_RECTF(0, 0, *size)
        raw.FPDF_RenderPageBitmapWithMatrix(bitmap, page, to_box.to_raw(), clip, raw.FPDF_ANNOT)
        picture: Image.Image = bitmap.to_pil()
        return picture


def _check_images(page: pdfium.PdfPage, box: Box) -> None:
    """Raise `PdfiumError` if this box is blank because its image cannot be decoded. PDFium does not say."""
    for placed in _placed_images(page):
        if placed.box == box:
            placed.image.get_bitmap().close()
