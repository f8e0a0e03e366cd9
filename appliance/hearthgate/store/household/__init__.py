"""What the parents have set, in settings.db. `policy` defines profiles, devices, modes, zones and rules.

    snapshot         reads all of it into a `Policy`

    settings         the settings of the whole household
    profiles         profiles, with their schedules, services and lists
    site_categories  which kinds of site are blocked, and for whom
    devices          devices and their addresses
    rules            rules about domains
    openings         what stays open, and what is chosen in allow-only mode
    passed_documents the refused documents that a parent has let through
    passed_videos    the stopped videos that a parent has let through
    pauses           pauses and extra time
    adult_blocks     what is blocked on unfiltered devices
    time_budgets     daily budgets, and the ledger of their use
    expiry           deletes the rules, pauses and grants that have run out
    access_requests  what children have asked a parent for
    lists            subscriptions to lists of every kind, and the categories' lists
    domain_index     the file that holds one list's domains
    network          the topology, and the rollback of a choice that nobody confirms
    dhcp             the range of addresses that the box lends, and the fixed ones
    away             the keys of devices that connect from away, and how they find the box
    local_names      the parents' records and forwards
    upstreams        checks a DNS server before it is stored
    alerts           where alerts go, and which are sent
    credentials      the set-up code, the password, sessions and API tokens

The box itself writes three more, which must outlast a restart and the clearing of the history:

    zone_states      where each device's automatic zone stands
    site_verdicts    which sites are doubtful or adult
    calling_gateways where carriers take Wi-Fi calls

A *reference* is whatever a person may type to pick one thing, such as a device's name, IP address or MAC.
A *scope* is whom a rule or a service's treatment is for: one profile's id, or None for everyone.
A *preset* is the settings that a new profile starts with.
"""
