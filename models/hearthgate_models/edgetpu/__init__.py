"""Compiles a model for the Coral's chip, the Edge TPU, and runs it there.

compiler   makes the file that the chip runs
device     finds that file and the chip, without opening either
backend    opens the chip through libedgetpu's delegate, which is a plug-in for the TFLite runtime
self_test  compares the chip's answers with the CPU's
"""
