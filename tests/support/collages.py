"""Collages whose pictures touch, in the layouts that sites and phones make."""

from PIL import Image, ImageOps


def rows(*widths_by_row, heights=None):
    """Return the boxes of cells laid out in rows. The unit is about the shortest side of a cell."""
    boxes = []
    top = 0
    for widths, height in zip(widths_by_row, heights or [1] * len(widths_by_row), strict=True):
        left = 0
        for width in widths:
            boxes.append((left, top, left + width, top + height))
            left += width
        top += height
    return boxes


def grid(across, down, width=1):
    return rows(*[[width] * across] * down)


def turned(boxes):
    return [(top, left, bottom, right) for left, top, right, bottom in boxes]


LAYOUTS = {
    "pair": grid(2, 1),
    "stacked pair": grid(1, 2, 1.5),
    "unequal pair": rows([1, 1.9], heights=[1.3]),
    "unequal stacked pair": rows([1.4], [1.4], heights=[1.7, 1]),
    "1 + 2": turned(rows([2], [1, 1], heights=[1.8, 1.1])),
    "1 over 3": rows([3], [1, 1, 1], heights=[1.8, 1]),
    "strip of 3": turned(grid(1, 3, 1.4)),
    "column of 4": grid(1, 4, 1.33),
    "2 x 2": grid(2, 2, 1.33),
    "staggered rows": rows([1.5, 1, 1.3], [1.7, 2.1], [1, 1.2, 1.6]),
    "3 x 3": grid(3, 3),
    "5 x 5": grid(5, 5, 1.25),
}


def mosaic(chance):
    """Return a random layout, made by cutting the largest cell across its longer side a few times."""
    boxes = [(0, 0, chance.uniform(3, 4.5), chance.uniform(2.5, 3.5))]
    for _ in range(chance.randint(2, 6)):
        boxes.sort(key=lambda box: (box[2] - box[0]) * (box[3] - box[1]))
        left, top, right, bottom = boxes.pop()
        share = chance.uniform(0.35, 0.65)
        if right - left > bottom - top:
            cut = left + share * (right - left)
            boxes += [(left, top, cut, bottom), (cut, top, right, bottom)]
        else:
            cut = top + share * (bottom - top)
            boxes += [(left, top, right, cut), (left, cut, right, bottom)]
    return boxes


def scaled(boxes, unit):
    return [tuple(round(edge * unit) for edge in box) for box in boxes]


def collage(boxes, pictures, card=None, card_at=0):
    """Crop a picture to fill each box. A test card is stretched instead, since it works only when whole."""
    sheet = Image.new("RGB", (max(box[2] for box in boxes), max(box[3] for box in boxes)))
    for index, (box, picture) in enumerate(zip(boxes, pictures, strict=False)):
        size = (box[2] - box[0], box[3] - box[1])
        sheet.paste(card.resize(size) if card and index == card_at else ImageOps.fit(picture, size), box)
    return sheet
