"""Builds a full-int8 TFLite file from float layers, without TensorFlow. Every network is built here.

    layers       the layers that a network may have; `nsfwjs` and `mobilenet_v4` read weights into them
    equalise     evens out a layer's channels, so that one int8 range serves them all
    activations  the table of each layer's range, which is derived from photos
    quantise     float layers to int8 ones, by that table
    tflite       layers to a graph
    compilable   the graph to a file, less what the Edge TPU may mishandle

Given a table, the result is the same on every machine, because the build uses only arithmetic that IEEE 754
rounds exactly: no BLAS, no libm and no floating-point sum whose order is left to NumPy. Every operator is one
that the Edge TPU maps.
"""
