"""Scoring pictures in supervised child processes.

`Scanner` answers from its cache or queues the picture; each `Worker` of its pool takes the next device's
turn. Decoders read hostile bytes, so they run apart from the proxy, confined, and reply in JSON.

    Scanner --picture--> child            decodes, and scores on its own CPU network
       |    <--tensor---   |              or, while the Coral works, asks for each view's outputs
     Coral  ---tensor--> coral_child      the one process that opens the Edge TPU

Tensors pass through the parent, which holds every deadline, so a worker needs no socket.
"""
