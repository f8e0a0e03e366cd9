"""The parts of `test_soak`.

services  the box as it is deployed
traffic   what the household does, and the check of every reply
faults    what goes wrong meanwhile
gauge     the memory and the descriptors of every process
report    the figures
"""
