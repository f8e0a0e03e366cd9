"""What the command line and the admin site both do, where one store function is not enough.

    outcomes          what is true after a change, read back from the policy
    pattern_notes     what a parent should know of a rule that is a pattern
    time_status       who is online, paused or at bedtime, and until when
    budgets           setting a daily budget, and what is left of it
    schedules         changing a week, and saying what that replaced
    openings          what stays open, and allow-only mode
    presets           whom each preset is for, and what it does
    site_categories   switching kinds of site, how each stands, and the offer of a preset's
    adults            what is blocked on unfiltered devices, and switching that off for a while
    allowances        every exception in force, and undoing one
    access_requests   what a yes will do, and what an answer did
    request_standing  how what a child asked for stands now
    activity          a page of the log, with repeats folded and what has changed since
    activity_search   reading a search of the log: a pasted address, a day, a time of day
    activity_words    a line of the log in a parent's words
    reports           a person's day or week
    weekly_summary    every child's week in a few sentences
    alerts            which alerts are sent, and how each destination stands
    broken            what interception has broken, and mending it
    device_status     each device's settings, beside what has been seen of it
    network_status    what has become of the chosen network, and what leaving it would do
    network_offers    each topology, filled in from the box's own ports
    away              giving a device a tunnel home, and whether the box can be reached
    dhcp              leases and fixed addresses, and whether the box hands any out
    local_names       how a local name is answered, and for whom a record does not hold
    dns_status        the last day's lookups, and each upstream's health
    list_status       how each subscribed list stands, and what a change to one reaches
    history           clearing all that the box remembers of the household's browsing
    merging           joining two records of one device, with their histories
    settings          what a change to the household's settings will do, and has done
    sites             listing and forgetting site scores
    review            what was hidden lately, and calling a picture or a video fine
    coral             giving the box a model that was compiled elsewhere, and taking one away
    updates           how the box's version stands, and asking root for a newer one
    learning          showing clusters, and what each custom category does now and would do

The proxy writes site evidence and embeddings in batches, and keeps thumbnails only in memory. So what
reads those first tells the running proxy to save or forget, through `control`, and then uses the store.
"""
