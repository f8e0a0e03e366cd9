"""The far side of the proxy: reaching origins on a device's behalf.

    pool         fetches a response over HTTP/2 or HTTP/1.1, on a connection that is reused if possible
    shared       the HTTP/2 connections, and the dials that concurrent requests wait for
    idle         the HTTP/1.1 connections that wait for their next request
    attempts     when a request may be sent again
    round_trip   what a request is charged, and the words for its failure; the base of the next two
    http1_trip   one request and its response on an HTTP/1.1 connection
    http2_trip   the same on an HTTP/2 stream
    dialer       resolves a host, checks its addresses, and opens a connection; tunnels use it directly
    trust        which origins' certificates are believed
    certificates finds a path to a root as a browser would, and explains a certificate that fails
    resumption   the TLS sessions that each device may resume
    admin_route  recognises the box's own admin site, which is told whose connection it gets

Terms:

    origin        The server that the client wants to reach.
    client        In arguments here, the IP address of the device that a connection is made for.
    destination   The host that the origin must prove it is, and the address and port to dial.
    dial          To open a TCP connection, with or without TLS.
    round trip    One request and its response on one upstream connection or HTTP/2 stream.
    probe         A TLS handshake that is made only to look at its result, and carries no request.
    intermediate  A CA certificate between a root and the origin's own. Some origins forget to send theirs.
"""
