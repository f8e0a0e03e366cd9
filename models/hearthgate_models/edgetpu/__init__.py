"""The Coral Edge TPU.

`compiler` makes the file that the chip runs, and `device` finds that file and the chip without opening it.
`backend` opens the chip, and `self_test` holds its answers against the CPU's.
"""
