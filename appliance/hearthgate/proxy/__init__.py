"""The filtering proxy.

    listener   accepts a socket, identifies the device, answers CONNECT and peeks at what follows
       |
       +-- tunnel      TLS that is not intercepted, and protocols that are not the web
       |
    http1      a thin front: frames in and out, nothing more
       |
    exchange   one request: admit, fetch, screen, send, record; the one failure handler
       |   \\
       |    screening  holds pictures until they are scored; everything else streams
       |
    origins    pooled HTTP/1.1 to the origin, over `dialer`, which verifies it and guards addresses

Messages are parsed by aiohttp's parsers but written here. aiohttp's server and client add headers and
drop bytes that are not UTF-8, and a proxy must do neither.
"""
