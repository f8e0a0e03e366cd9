"""Running the model on a Coral Edge TPU.

    supervisor  `Coral`, in the proxy's process, starts the subprocess, passes tensors to it and times it
    main        the subprocess, which alone opens the chip

libedgetpu can hang or abort, and only one process can hold the chip, so it gets a process of its own. That
process needs the USB or PCIe device and sees only decoded pixels, so it is not sandboxed.
"""
