"""The picture classifier: from encoded bytes to a score from 0 to 1 and a grade.

`classifier` takes a picture through these steps:

    decode             bytes to views
    backend            a view through the TFLite network, on the interpreter that `runtime` chooses
    head               the network's output to a value for each class
    predictor          a network and its head, as one
    scoring            class probabilities to a score and a grade
    second_opinion     a larger network that may clear what the first would block
    embedding          a network's pooled layers to a vector in which alike pictures lie close
    custom_categories  what a household's own categories make of the score

These find, make and measure models:

    library            which model is in use; `storage` has the cache folder and the writers' lock
    manifest           describes a model; `fields` checks its JSON, and `class_lists` prints its classes
    earlier_builds     the hashes that the built-in networks used to have
    builder            float layers to an int8 TFLite file, for every network
    nsfwjs             fetches and builds the default model; `download` gets one file
    mobilenet_v4       reads timm's checkpoints, and `importer` makes a model of one
    embedder           fetches, builds and runs the general network that learning uses
    edgetpu            compiles and runs a model for a Coral
    calibrate          finds each zone's threshold, from the scores that `measure` takes of `photos`
    audit, bench       how steady, fair and accurate a model is, and how fast
    cards              the test cards
    errors, files      the exceptions, and the atomic writer that every package uses

Terms:

    model      a folder with a manifest and the files that it names
    view       one thing that a browser might show of a file, such as a frame or a panel, at the input's size
    raw score  the model's own chance that a view is unsafe, which depends on the picture's size
    score      the raw score, corrected so that one threshold for each zone serves every size
    grade      a word for a score: safe, questionable, racy or explicit
    test card  a harmless abstract picture whose score is known

`cards`, `errors`, `files`, `library` and `manifest` load neither NumPy, Pillow nor LiteRT, so that a process
which only forwards pictures stays small.
"""
