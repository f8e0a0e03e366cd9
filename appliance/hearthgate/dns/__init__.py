"""The DNS filter.

    server    UDP and TCP, for the home network only
    filter    identifies the device, decides, and follows CNAMEs; it sits above the cache
    resolver  a bounded cache of wire answers, shared by everyone, with merged and stale lookups
    upstream  plain, TLS and HTTPS servers, with failover

Building a message with dnspython costs ten times a whole cached query, so `wire` reads questions and
assembles replies by hand. Everything that comes from upstream goes through dnspython.
"""
