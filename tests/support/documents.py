"""Makers of PDFs and archives. A picture is given as the bytes of its file."""

import io
import zipfile
import zlib

from tests.support.pictures import image

PAGE = (612, 792)
FULL_PAGE = "540 0 0 540 36 126"
SMALL_FIGURE = "72 0 0 72 72 600"
TEXT = (
    "BT /F 11 Tf 14 TL 72 740 Td "
    + "(Plants turn light, water and air into sugar and oxygen.) ' " * 4
    + "ET "
)


def archive(members, compression=zipfile.ZIP_DEFLATED):
    """A ZIP of these names and bytes."""
    made = io.BytesIO()
    with zipfile.ZipFile(made, "w") as opened:
        for name, data in members.items():
            opened.writestr(zipfile.ZipInfo(name), data, compression)
    return made.getvalue()


def cbz(pictures):
    return archive({f"{number:03}.png": data for number, data in enumerate(pictures, 1)}, zipfile.ZIP_STORED)


def epub(pictures):
    """A book with a chapter for each picture."""
    numbers = range(1, len(pictures) + 1)
    items = "".join(
        f'<item id="c{n}" href="{n}.xhtml" media-type="application/xhtml+xml"/>'
        f'<item id="p{n}" href="{n}.png" media-type="image/png"/>'
        for n in numbers
    )
    spine = "".join(f'<itemref idref="c{n}"/>' for n in numbers)
    members = {
        "mimetype": "application/epub+zip",
        "META-INF/container.xml": '<container xmlns="urn:oasis:names:tc:opendocument:xmlns:container" '
        'version="1.0"><rootfiles><rootfile full-path="OEBPS/book.opf" '
        'media-type="application/oebps-package+xml"/></rootfiles></container>',
        "OEBPS/book.opf": '<package xmlns="http://www.idpf.org/2007/opf" version="3.0"><metadata/>'
        f"<manifest>{items}</manifest><spine>{spine}</spine></package>",
    }
    for n, picture in zip(numbers, pictures, strict=True):
        members[f"OEBPS/{n}.png"] = picture
        members[f"OEBPS/{n}.xhtml"] = (
            '<html xmlns="http://www.w3.org/1999/xhtml"><head><title>A chapter</title></head>'
            f'<body><img src="{n}.png"/></body></html>'
        )
    return archive(members, zipfile.ZIP_STORED)


def docx(pictures):
    media = {f"word/media/image{number}.png": data for number, data in enumerate(pictures, 1)}
    return archive({"[Content_Types].xml": "<Types/>", "word/document.xml": "<document/>", **media})


def locked(data):
    """The archive with its first member marked as encrypted."""
    marked = bytearray(data)
    marked[6] |= 1
    marked[data.index(b"PK\x01\x02") + 8] |= 1
    return bytes(marked)


class Pdf:
    """Writes a PDF object by object. `add`, `stream` and `image` return a reference."""

    def __init__(self):
        self.objects = [b"", b""]
        self.pages = []

    def add(self, body):
        self.objects.append(body.encode() if isinstance(body, str) else body)
        return f"{len(self.objects)} 0 R"

    def stream(self, entries, data):
        data = data.encode() if isinstance(data, str) else data
        return self.add(f"<<{entries}/Length {len(data)}>>stream\n".encode() + data + b"\nendstream")

    def image(self, picture, entries=""):
        """A JPEG is kept as it is. Anything else, a decoded picture included, is deflated."""
        pixels = image(picture) if isinstance(picture, bytes) else picture
        if isinstance(picture, bytes) and picture.startswith(b"\xff\xd8"):
            coding, data = "DCT", picture
        else:
            coding, data = "Flate", zlib.compress(pixels.tobytes(), 1)
        space = {"RGB": "RGB", "L": "Gray", "CMYK": "CMYK"}[pixels.mode]
        return self.coded_image(
            pixels.size, f"/ColorSpace/Device{space}/Filter/{coding}Decode{entries}", data
        )

    def coded_image(self, size, entries, data):
        return self.stream(
            f"/Subtype/Image/Width {size[0]}/Height {size[1]}/BitsPerComponent 8{entries}", data
        )

    def page(self, content=TEXT, resources="", entries=""):
        contents = content if str(content).endswith(" 0 R") else self.stream("", content)
        font = "/Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>"
        self.pages.append(
            self.add(
                f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 {PAGE[0]} {PAGE[1]}]/Contents {contents}"
                f"/Resources<<{font}{resources}>>{entries}>>"
            )
        )
        return self

    def showing(self, *placed, entries=""):
        """Add a page of text with these XObjects, each a reference and a matrix."""
        names = "".join(f"/X{n} {reference}" for n, (reference, _) in enumerate(placed))
        drawn = "".join(f"q {matrix} cm /X{n} Do Q " for n, (_, matrix) in enumerate(placed))
        return self.page(TEXT + drawn, f"/XObject<<{names}>>", entries)

    def save(self, catalog="", trailer="", count=None):
        self.objects[0] = f"<</Type/Catalog/Pages 2 0 R{catalog}>>".encode()
        kids = " ".join(self.pages)
        self.objects[1] = f"<</Type/Pages/Kids[{kids}]/Count {count or len(self.pages)}>>".encode()
        made = bytearray(b"%PDF-1.7\n%\xe2\xe3\xcf\xd3\n")
        size = len(self.objects) + 1
        table = f"xref\n0 {size}\n0000000000 65535 f \n"
        for number, body in enumerate(self.objects, 1):
            table += f"{len(made):010} 00000 n \n"
            made += b"%d 0 obj\n%b\nendobj\n" % (number, body)
        end = f"trailer\n<</Size {size}/Root 1 0 R{trailer}>>\nstartxref\n{len(made)}\n%%EOF\n"
        return bytes(made) + (table + end).encode()


def pdf(pictures):
    """A PDF with a page for each picture, which it shows at full size. None gives a page of text."""
    made = Pdf()
    references = {picture: made.image(picture) for picture in dict.fromkeys(pictures) if picture}
    for picture in pictures:
        made.showing(*([(references[picture], FULL_PAGE)] if picture else []))
    return made.save()


def locked_pdf():
    """A PDF that no password opens."""
    keys = f"/O<{'11' * 32}>/U<{'22' * 32}>"
    return Pdf().page().save(trailer=f"/Encrypt<</Filter/Standard/V 1/R 2/P -4{keys}>>/ID[<00><00>]")
