"""The code that runs inside a worker, and that touches hostile bytes.

    main          loads the model, enters the sandbox, and then answers jobs
    sandbox       takes away the files, the network and other processes, with seccomp and Landlock
    system_calls  the seccomp filter
    pictures      scores a picture
    video         reads a video's index, and scores its key frames, with FFmpeg
    notices       builds a segment that shows a notice, to play in place of another
    documents     a worker of its own, which opens PDFs and archives and hands over their pictures

`second_opinion` is the entry point of the one process that runs the model's second network.

A worker may have been subverted by what it decoded. So the supervisor never imports this package, and
checks the size and the type of each reply.
"""
