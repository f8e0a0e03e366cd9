"""What one document may cost. docs/documents.md gives the measurements behind these."""

MB = 2**20

# Past these, a document is over the limit.
MAX_DOCUMENT_BYTES = 96 * MB
MAX_PICTURE_BYTES = 32 * MB
# This counts the documents and the data URLs inside it, which are held unpacked until it has been read.
MAX_HELD_BYTES = 160 * MB

# Past these, it is a bomb.
MAX_MEMORY_BYTES = 512 * MB
MAX_MEMBERS = 65_535
MAX_PAGES = 20_000
# A book in an archive in an archive has a depth of three.
MAX_DEPTH = 4
# Text packs ten to one, and a blank bitmap a thousand to one, so a small archive may have any ratio.
MAX_RATIO = 100
MAX_BYTES_AT_ANY_RATIO = 256 * MB
# PDFium decodes a picture whole, at up to four bytes a pixel.
MAX_PDF_MEGAPIXELS = 80

# Past this for one page or member, the worker is ended.
STEP_SECONDS = 10.0

# Past these, the rest is not looked at.
SURVEY_CPU_SECONDS = 20.0
MAX_PICTURES = 400
MAX_SMALL_PICTURES = 48
MAX_SAMPLED_BYTES = 256 * MB
SAMPLE_SECONDS = 60.0
# If the time runs out before this many are scored, the box was too busy to judge.
MIN_PICTURES = 48
