"""HTTP and TLS on the wire. This package parses and writes; `proxy` and `filtering` decide.

    messages       `Request`, `Response` and the other types that both HTTP versions share
    bodies         collecting, discarding and replacing a body
    budget         the account of what each device makes the proxy hold, and what happens when it is full
    tls            TLS as bytes in and bytes out, for `stream`
    stream         a connection as awaitable reads and writes
    relay          joins two streams; `splice` has the kernel move a tunnel's bytes
    waiter         a wait with a timeout, for a stream's reader or writer
    http1          serves HTTP/1.0 and 1.1 to a device
    http1_codec    reads and writes HTTP/1 messages on a stream, for both sides
    request_head   parses a device's HTTP/1 head strictly
    response_head  parses an origin's HTTP/1 head as leniently as Chromium
    framing        finds where an HTTP/1 body ends
    http2          serves HTTP/2 to a device
    http2_client   speaks HTTP/2 to an origin
    http2_streams  what those two share: reading frames, and moving bodies under flow control
    http2_fields   turns HTTP/2's header fields into messages, and back
    http2_session  the HTTP/2 state machine: jh2, with its settings and its workarounds
    client_hello   reads the SNI and ALPN from a TLS ClientHello
    error_pages    the page, from `page.html`, that a failed or refused request gets

`serve_http1` and `serve_http2` call the same `Handler` with a `Request` and a `Downstream` to answer on, so
no code above them depends on the HTTP version.

Terms:

    downstream  The device's side of the proxy.
    upstream    The far side of the proxy, where the origin is.
    origin      The server that a request is meant for.
    head        A message's first line and its header fields.
    framing     What tells where a body ends: Content-Length, chunked coding, or the connection's end.
    hop-by-hop  A header field that is about one connection, and so is not relayed.
    window      How many bytes an HTTP/2 peer may send before it must wait to be allowed more.
    interim     A 1xx response, which comes before the final one.
    SNI         Server Name Indication: the host that a ClientHello names, unencrypted.
    ALPN        Application-Layer Protocol Negotiation: the protocols that a ClientHello offers, such as `h2`.
"""
