"""Compiles a model for the Coral's chip, the Edge TPU, and runs it there.

obstacles  why compiling can fail, and which systems can run the compiler
compiler   downloads the compiler and runs it, under emulation on ARM
isolated   has a systemd unit run it, away from the box's secrets and the network
compiled   checks and keeps the file that the chip runs
device     finds that file and the chip, without opening either
backend    opens the chip through libedgetpu's delegate, which is a plug-in for the TFLite runtime
self_test  compares the chip's answers with the CPU's
"""
