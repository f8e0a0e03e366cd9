"""Running the model on a Coral Edge TPU.

    supervisor   `Coral`, in the proxy's process, starts the subprocess, passes tensors to it and times it
    main         the subprocess, which alone opens the chip
    compilation  `Compilation`, in the proxy's process, has the model compiled when a Coral needs that
    job          the subprocess that gets the compiler, has its unit run it, and keeps the result
    wording      what a parent is told of each stage

libedgetpu can hang or abort, and only one process can hold the chip, so it gets a process of its own. That
process needs the USB device and sees only decoded pixels, so it is not sandboxed.
"""
