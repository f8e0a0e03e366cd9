"""Encoded bytes to views: each thing that a browser might show, at the network's size.

formats     opens the file; `jpeg_xl` needs more than a call
damage      reads a broken file as far as a browser would; `bitmap` reads odd BMP layouts
animation   chooses the frames worth scoring
borders     trims plain edges
parts       divides at gutters, and along strips
regions     applies those two, and decodes a JPEG no finer than they need
patch       a rectangle of a picture, and its scaling
pixels      colour modes and page colours
turns       EXIF orientation
views       takes a file through the steps above
limits      what is too small to scan, and what is too large
"""

from hearthgate_models.decode.views import Picture, TooSmall, View, decode, decode_whole

__all__ = ["Picture", "TooSmall", "View", "decode", "decode_whole"]
