"""`hearthgate serve`: the one place where the long-lived objects are built and wired together.

    run                 takes the locks, starts the parts, and waits for a signal
    admin, dns, proxy   each starts one part
    shared              what the parts in one process share
    upkeep              background tasks, and how often they run

A process runs all three parts, or on the box just one.
"""
