"""Decodes a file into views: each thing that a browser might show of it, at the network's input size.

`views` takes a file through these steps:

    formats      opens the file, with Pillow in `opening`; `jpeg_xl` reads that one format
    damage       repairs a broken file as far as a browser would draw it; `bitmap` reads odd BMP layouts
    animation    chooses the frames that are worth scoring
    regions      finds what to score in a frame: `borders` trims plain edges, and `parts` divides the rest
                 at the `gutters` and `seams` that it finds among the sampled `lines`,
                 adds `insets` and leaves out `lettering`
    orientation  turns each region upright
    cut_outs     draws emoji and sprites for the second opinion
    pixels       converts colour modes, and puts transparent pictures on a page

`limits` says what is too small to scan and what is too large. `patch` is a rectangle of a picture.
Nothing is imported here, so that a document worker can use `limits` and `opening` without loading NumPy.

Terms:

    level   a channel's value, from 0 to 255
    glance  a small grid of a picture's pixels, which is cheap to take at any size
    gutter  a plain band between two pictures that share a file
    seam    a straight line along which two pictures touch
    panel   a picture that gutters or seams set apart
    inset   a picture that a frame or a page's text surrounds
    strip   a picture so long that it is also scored in overlapping windows
    part    a panel, an inset or a window
    region  a frame without its borders, or one of its parts
    share   how much of the whole file a frame or a view stands for, from 0 to 1
"""
