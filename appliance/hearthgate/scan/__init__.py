"""Scoring pictures in supervised child processes.

`Scanner` answers from its cache or queues the picture; each `Worker` takes the next device's turn from
the queue. Decoders read hostile bytes, so they run apart from the proxy and reply only in JSON.
"""
