"""The picture classifier: from encoded bytes to a score from 0 to 1 and a grade.

A model is a folder with a `manifest` and the files that it names; `library` knows which folder is in use.
`classifier` takes a picture through four steps:

    decode    bytes to views: every way in which a browser might show the picture
    backend   a view through the TFLite network
    head      the network's output to class probabilities
    scoring   probabilities to a score that means the same at every picture size

`measure` runs ordinary `photos` through the same steps, and `calibrate` finds each zone's threshold from the
result. `nsfwjs` fetches and builds the default model, and `edgetpu` compiles and runs one for a Coral.
`audit` measures how steady, fair and accurate a model is.

`cards`, `errors`, `library` and `manifest` load neither NumPy, Pillow nor LiteRT, so that a process which
only forwards pictures stays small.
"""
