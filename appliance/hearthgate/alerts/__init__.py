"""Alerts: the only thing about the household that the box sends out, and only once a parent says where.

    DNS, proxy --signs--> runs ------+
    the self-checks ----> outages ---+--> lookout --> outbox --> sender --pipe--> courier --> a destination
    requests, devices, the week -----+                  |
                                                   alerts.json

    dispatcher    `Dispatcher`, which drives all this in the admin site's process
    lookout       finds what there is to tell
    runs          when a device's signs add up to an alert
    outages       when a failing check is worth a message, and when it has recovered
    silences      when a device that is away has been unheard of for too long
    wording       what an alert and a message say
    outbox        one destination's queue: folding, spacing and retries
    sender        runs the courier, with a deadline
    courier       the subprocess, and the only module that imports Apprise
    destinations  adding and testing a destination, for the site, the command line and the API
    addresses     makes an Apprise URL of what a parent types for ntfy or email

An *alert* is one thing to tell, and a *message* carries all that are waiting. A *destination* is an Apprise
URL. It is a secret, which goes from settings.db to the courier's standard input and nowhere else.

The dispatcher runs beside the admin site so that it outlives DNS and the proxy, and can say that they are
down. It works from memory, so a full disk stops no alert. docs/alerts.md has the rules for parents.
"""
