"""What happens to a response on its way to a filtered device.

The proxy calls `ranges.fetch_filtered` for each request that it intercepts. This package fetches, holds and
replaces bytes. It decides nothing: `scan` scores, and `policy` judges.

    ranges      turns a 206 or a 304 into something that can be judged
       |
    response    *sniffs* the body's first bytes, since the Content-Type may lie, and picks a filter:
       |-- pictures  holds a picture until it is judged, then sends it or a *placeholder*
       |     '-- requesters  tells whether the placeholder must be a raster
       |-- text      streams text, holding back only the data URLs in it, and reads pages for site scores
       |-- video     lets each stretch go once its key frames have been scored
       |-- documents holds a PDF or a ZIP until it is judged, then sends it or refuses it whole
       |-- messages  judges each packet of a socket.io poll, and each message that `sockets` brings it
       |-- anything else streams untouched
       |
    recorder    acts on a judgement: the log, the device's zone, the site's score, learning

    sockets           relays a WebSocket after its 101, and reads what its server sends
    context           what all requests share, and what belongs to one
    body              a response body, sniffed and decompressed on demand
    caching           keeps what is not harmless out of the device's cache
    refetch           asks the origin again, for all of a file or for another range
    validator_cache   remembers which files were harmless, so that their 304s and ranges can pass
    known_documents   remembers scanned documents, and recognises any range of one
    video_sessions    remembers a video between a player's requests for its ranges and segments
    stream_listings   remembers what each device's manifests have listed: playlists, keys and segments
    site_evidence     gathers each site's observations
    page_reading      scores a page's words
    embedding_buffer  gathers embeddings to learn from

A body is *harmless* when all of it has been filtered and no zone or profile would have touched it. Only
then may a device cache it, since the device's zone may be another by the time its cache answers.
"""
