"""Every way in which a document can show a picture, and the bombs."""

import base64
import functools
import hashlib
import io
import re
import struct
import zipfile
import zlib

from cryptography.hazmat.decrepit.ciphers.algorithms import ARC4
from cryptography.hazmat.primitives.ciphers import Cipher
from PIL import Image, ImageOps

from tests.support.documents import FULL_PAGE, TEXT, Pdf, archive, cbz, docx, epub, pdf
from tests.support.pictures import encode, image

MB = 2**20
RGB = "/ColorSpace/DeviceRGB"
PASSWORD_PADDING = bytes.fromhex("28BF4E5E4E758A4164004E56FFFA01082E2E00B6D0683E802F0CA9FE6453697A")


def placed(picture, matrix=FULL_PAGE, entries="", page=""):
    made = Pdf()
    return made.showing((made.image(picture, entries), matrix), entries=page).save()


def form(made, reference, matrix="1 0 0 1 0 0"):
    entries = f"/Subtype/Form/BBox[0 0 1 1]/Matrix[{matrix}]/Resources<</XObject<</X {reference}>>>>"
    return made.stream(entries, "/X Do")


def in_forms(picture):
    made = Pdf()
    inner = form(made, made.image(picture), "0.5 0 0 0.5 0.25 0.25")
    return made.showing((form(made, inner), FULL_PAGE)).save()


def inline(picture):
    pixels = image(picture)
    head = f"BI /W {pixels.width} /H {pixels.height} /BPC 8 /CS /RGB /F /AHx ID"
    return Pdf().page(f"q {FULL_PAGE} cm {head} {pixels.tobytes().hex()}> EI Q").save()


def annotated(picture, kind):
    made = Pdf()
    appearance = form(made, made.image(picture))
    note = made.add(f"<</Type/Annot{kind}/Rect[100 200 500 600]/F 4/AP<</N {appearance}>>>>")
    return made.page(entries=f"/Annots[{note}]").save()


def as_pattern(picture):
    made = Pdf()
    tile = made.stream(
        "/PatternType 1/PaintType 1/TilingType 1/BBox[0 0 400 400]/XStep 400/YStep 400"
        f"/Matrix[1 0 0 1 100 200]/Resources<</XObject<</X {made.image(picture)}>>>>",
        "400 0 0 400 0 0 cm /X Do",
    )
    return made.page(f"{TEXT} /Pattern cs /P scn 100 200 400 400 re f", f"/Pattern<</P {tile}>>").save()


def in_pieces(picture, columns, rows):
    made, pixels = Pdf(), image(picture).resize((448, 448))
    width, height = 448 // columns, 448 // rows
    pieces = [
        (made.image(pixels.crop((x, y, x + width, y + height))), f"{width} 0 0 {height} {80 + x} {600 - y}")
        for x in range(0, 448, width)
        for y in range(0, 448, height)
    ]
    return made.showing(*pieces).save()


def in_masks(picture):
    """No image holds the picture: each is one flat ink, and its soft mask has one channel."""
    made, inks = Pdf(), ((0, 255, 255), (255, 0, 255), (255, 255, 0))
    names = drawn = ""
    for n, (ink, channel) in enumerate(zip(inks, image(picture).split(), strict=True)):
        mask = made.image(ImageOps.invert(channel))
        names += f"/X{n} {made.image(Image.new('RGB', (2, 2), ink), f'/SMask {mask}')}"
        drawn += f"/X{n} Do "
    return made.page(
        f"/G gs {FULL_PAGE} cm {drawn}", f"/XObject<<{names}>>/ExtGState<</G<</BM/Multiply>>>>"
    ).save()


def as_jpx(picture):
    made, pixels = Pdf(), image(picture)
    coded = made.coded_image(pixels.size, "/Filter/JPXDecode", encode(pixels, "JPEG2000"))
    return made.showing((coded, FULL_PAGE)).save()


def as_jbig2(bilevel):
    """One generic region, coded as a fax is."""
    tiff = encode(bilevel, "TIFF", compression="group4", strip_size=MB)
    tags = Image.open(io.BytesIO(tiff)).tag_v2
    fax = tiff[tags[273][0] :][: tags[279][0]]
    area = struct.pack(">4I", *bilevel.size, 0, 0)
    segments = enumerate([(48, area + bytes(3)), (38, area + b"\0\1" + fax)])
    data = b"".join(struct.pack(">IBBBI", n, kind, 0, 1, len(body)) + body for n, (kind, body) in segments)
    made = Pdf()
    entries = "/Subtype/Image/Width {}/Height {}/BitsPerComponent 1/ColorSpace/DeviceGray/Filter/JBIG2Decode"
    return made.showing((made.stream(entries.format(*bilevel.size), data), FULL_PAGE)).save()


def scanned(picture):
    page = Image.new("RGB", (1275, 1650), (246, 244, 238))
    page.paste(image(picture).resize((900, 900)), (180, 300))
    return placed(encode(page, "JPEG", quality=90), "612 0 0 792 0 0")


def with_owner_password(picture):
    """It is encrypted with 40-bit RC4 and an empty user's password, as a PDF that forbids printing is."""

    def rc4(key, data):
        return Cipher(ARC4(key), None).encryptor().update(data)

    owner = bytes(range(32))
    key = hashlib.md5(PASSWORD_PADDING + owner + struct.pack("<i", -64) + b"\0").digest()[:5]

    class Encrypted(Pdf):
        def stream(self, entries, data):
            own_key = hashlib.md5(key + (len(self.objects) + 1).to_bytes(5, "little")).digest()[:10]
            return super().stream(entries, rc4(own_key, data.encode() if isinstance(data, str) else data))

    made = Encrypted()
    made.showing((made.image(picture), FULL_PAGE))
    keys = f"/O<{owner.hex()}>/U<{rc4(key, PASSWORD_PADDING).hex()}>"
    return made.save(trailer=f"/Encrypt<</Filter/Standard/V 1/R 2/P -64{keys}>>/ID[<00><00>]")


def updated(picture):
    """An incremental update puts the picture in the place of a grey one."""
    first, later = placed(Image.new("RGB", (224, 224), "grey")), Pdf()
    later.image(picture)
    previous = int(re.findall(rb"startxref\n(\d+)", first)[0])
    body = first + b"3 0 obj\n%b\nendobj\n" % later.objects[2]
    table = f"xref\n3 1\n{len(first):010} 00000 n \ntrailer\n<</Size 6/Root 1 0 R/Prev {previous}>>\n"
    return body + f"{table}startxref\n{len(body)}\n%%EOF\n".encode()


def attached(data):
    made = Pdf()
    file = made.add(f"<</Type/Filespec/F(more)/EF<</F {made.stream('/Type/EmbeddedFile', data)}>>>>")
    return made.page().save(f"/Names<</EmbeddedFiles<</Names[(more){file}]>>>>")


def data_url(data, media_type="image/png"):
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def svg(picture):
    return f'<svg xmlns="http://www.w3.org/2000/svg"><image href="{data_url(picture)}"/></svg>'.encode()


def turned(picture, turn):
    return image(picture).transpose(turn)


WAYS = {
    "pdf": lambda picture: pdf([picture]),
    "JPEG": lambda picture: pdf([encode(image(picture), "JPEG", quality=95)]),
    "JPEG 2000": as_jpx,
    "CMYK": lambda picture: placed(image(picture).convert("CMYK")),
    "inverted": lambda picture: placed(ImageOps.invert(image(picture)), entries="/Decode[1 0 1 0 1 0]"),
    "forms": in_forms,
    "inline": inline,
    "stamp": lambda picture: annotated(picture, "/Subtype/Stamp"),
    "button": lambda picture: annotated(picture, "/Subtype/Widget/FT/Btn/Ff 65536"),
    "pattern": as_pattern,
    "masks": in_masks,
    "strips": lambda picture: in_pieces(picture, 1, 112),
    "tiles": lambda picture: in_pieces(picture, 8, 8),
    "scanned": scanned,
    "shown turned left": lambda picture: placed(picture, "0 500 -500 0 550 100"),
    "shown turned right": lambda picture: placed(picture, "0 -500 500 0 50 600"),
    "shown flipped": lambda picture: placed(picture, "500 0 0 -500 50 600"),
    "stored flipped": lambda p: placed(turned(p, Image.Transpose.FLIP_TOP_BOTTOM), "500 0 0 -500 50 600"),
    "turned page": lambda p: placed(
        turned(p, Image.Transpose.ROTATE_90), "250 0 0 250 20 30", page="/Rotate 90"
    ),
    "cropped page": lambda p: placed(p, "200 0 0 200 310 420", page="/CropBox[300 400 600 700]/Rotate 270"),
    "owner's password": with_owner_password,
    "junk first": lambda picture: b"junk\n" * 200 + pdf([picture]),
    "broken index": lambda picture: pdf([picture]).replace(b"startxref\n", b"startxref\n9"),
    "update": updated,
    "attachment": lambda picture: attached(pdf([picture])),
    "cbz": lambda picture: cbz([picture]),
    "epub": lambda picture: epub([picture]),
    "docx": lambda picture: docx([picture]),
    "misnamed": lambda picture: archive({"notes-é.txt": picture}),
    "TIFF": lambda picture: docx([encode(image(picture), "TIFF")]),
    "bzip2": lambda picture: archive({"a": picture}, zipfile.ZIP_BZIP2),
    "lzma": lambda picture: archive({"a": picture}, zipfile.ZIP_LZMA),
    "junk before a ZIP": lambda picture: b"junk\n" + cbz([picture]),
    "nested": lambda picture: archive({"a": archive({"b": epub([picture])})}),
    "PDF in a ZIP": lambda picture: archive({"a": pdf([picture])}, zipfile.ZIP_STORED),
    "a PDF that is a ZIP too": lambda picture: pdf([None]) + cbz([picture]),
    "a ZIP that is a PDF too": lambda picture: archive({"a": b"\0" + pdf([picture])}, zipfile.ZIP_STORED),
    "SVG": lambda picture: archive({"a": svg(picture)}),
    "XHTML": lambda picture: archive({"a": f'<img src="{data_url(svg(picture), "image/svg+xml")}"/>'}),
}


@functools.cache
def deflated(megabytes, filler=b"\0"):
    """A raw deflate stream of one byte, made by repeating one block."""
    packer = zlib.compressobj(9, wbits=-15)
    block = packer.compress(filler * MB) + packer.flush(zlib.Z_FULL_FLUSH)
    return block * megabytes + packer.flush()


def raw_archive(stream, size, entries=1):
    """An archive whose entries all point at one deflate stream."""
    fields = struct.pack("<5H3I2H", 20, 0, 8, 0, 0, 0, len(stream), size, 1, 0)
    body = b"PK\3\4" + fields + b"a" + stream
    directory = (b"PK\1\2\x14\0" + fields + bytes(14) + b"a") * entries
    end = struct.pack("<4H2IH", 0, 0, entries % 2**16, entries % 2**16, len(directory), len(body), 0)
    return body + directory + b"PK\5\6" + end


def nested(depth, copies=1):
    data = b"hello"
    for _ in range(depth):
        data = archive({str(number): data for number in range(copies)})
    return data


def stream_bomb():
    made = Pdf()
    return made.page(made.stream("/Filter/FlateDecode", b"\x78\x9c" + deflated(900, b" "))).save()


def page_tree_bomb():
    made = Pdf().page()
    for level in range(1, 7):
        made.pages = [made.add(f"<</Type/Pages/Kids[{' '.join(made.pages * 10)}]/Count {10**level}>>")]
    return made.save(count=10**6)


def form_bomb():
    made = Pdf()
    inner = made.stream("/Subtype/Form/BBox[0 0 1 1]", "0 0 1 1 re f")
    for _ in range(12):
        inner = made.stream(f"/Subtype/Form/BBox[0 0 1 1]/Resources<</XObject<</X {inner}>>>>", "/X Do " * 10)
    return made.showing((inner, FULL_PAGE)).save()


def huge_in_pdf():
    made = Pdf()
    huge = made.coded_image((30_000, 30_000), f"{RGB}/Filter/FlateDecode", b"\x78\x9c" + deflated(2600))
    return made.showing((huge, FULL_PAGE)).save()


def huge_in_archive():
    bitmap = bytearray(encode(Image.new("RGB", (64, 64)), "BMP"))
    bitmap[18:26] = struct.pack("<2i", 50_000, 50_000)
    return cbz([bytes(bitmap)])


# Each has a part of the cause that is given for it.
BOMBS = {
    "4 GB of zeros": (lambda: raw_archive(deflated(4000), 4000 * MB), "times its size"),
    "overlapping files": (lambda: raw_archive(deflated(1), MB, 200), "overlap"),
    "a million files": (lambda: raw_archive(b"", 0, 10**6), "65,535 files"),
    "50 archives deep": (lambda: nested(50), "deep"),
    "16 archives in each, 6 deep": (lambda: nested(6, 16), "deep"),
    "a page of 900 MB": (stream_bomb, "memory"),
    "a million pages": (page_tree_bomb, "20,000 pages"),
    "a trillion forms": (form_bomb, "memory"),
    "900 megapixels in a PDF": (huge_in_pdf, "megapixels"),
    "2,500 megapixels in an archive": (huge_in_archive, "megapixels"),
}
