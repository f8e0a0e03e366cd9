"""What is inside a body. Nothing here touches the network, decodes a picture or makes a decision.

    sniff         tells pictures, video and text apart by their first bytes
    codings       undoes gzip, deflate, Brotli and Zstandard, with a guard against bombs
    data_urls     finds the data URLs in a stream of text
    escapes       has the patterns for the ways in which a page can spell a character
    inline        replaces the blocked pictures that text holds as data URLs
    multipart     divides a camera's stream into its frames
    websocket     reads a server's frames, and inflates them
    engine_io     divides a socket.io poll into its packets
    message_pictures  finds the pictures in a binary message
    picture_ends  finds where a picture ends among other bytes
    documents     recognises PDFs and ZIP archives, and what an archive is for
    containers    finds the headers and fragments of MP4, WebM and MPEG-TS
    manifests     has the terms for what a stream's manifest lists, which `hls` and `dash` read
    notices       holds the clips that say why a video does not play
    page_text     scores a page by its words, with the weights in `phrases.toml`
    placeholders  draws what is shown in place of a picture, as an SVG
    raster_placeholders  draws the same as pixels
    landscape     draws an ordinary picture, for the demo and the set-up page
    pieces        cuts a body into pieces

A body streams through as *pieces* of bounded size. Code that has to gather pieces reports how much it has
through a *hold*, which waits until the memory budget has room. A data URL's *head* runs up to its comma,
and its *payload* is what the rest decodes to.

All of these bytes may be hostile, and they are read outside the sandbox. Every buffer therefore has a
limit, and no input may take more than linear time.
"""
