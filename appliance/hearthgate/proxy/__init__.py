"""The filtering proxy.

    listener     accepts sockets from the home network
       |
    connection   answers CONNECT, peeks at what follows, and chooses:
       |-- refuse
       |-- tunnel     TLS that is not intercepted, and protocols that are not the web
       |
    http1, http2  thin fronts: frames in and out, nothing more
       |
    exchange     one request: admit, fetch, screen, send, record; the one failure handler
       |-- partial    ranges and 304s, which cannot be judged as they are
       |-- screening  holds pictures until they are judged, against the `budget`; everything else streams
       |-- video      lets each stretch go once `video_walk` has had its key frames scored
       |
    origins      pooled HTTP/1.1 to the origin, over `dialer`, which guards the addresses

Messages are parsed by aiohttp's parsers but written here. aiohttp's server and client add headers and
drop bytes that are not UTF-8, and a proxy must do neither.
"""
