"""Every decision that the box makes, as pure functions.

Nothing here reads the clock, a database or the network: the time and the settings are passed in. So DNS,
the proxy and `hearthgate explain` cannot disagree, and each rule can be tested without a server.

What the parents have set:

    household          `Policy`, the snapshot that every decision reads
    people             profiles and devices
    rules              a parent's rules, and which of several wins
    domain_lists       what is known of a list that has loaded
    settings           the settings of the whole household
    alerts             which alerts are sent, when, and where
    network            the topology: how the box sits in the home network
    away               the devices' WireGuard keys and addresses, and how they find the box
    dhcp               the range of addresses that the box lends, and the fixed ones
    local_names        the home's own names: records and forwards
    device_names       the name that each device answers by
    windows            changing a week's windows, and putting them into words
    schedule           bedtimes and homework hours
    time_budgets       daily budgets, and the ledger of their use
    grants             loosenings that last for a while
    strictness         the strictest of several people's settings
    new_devices        what holds for a device that no parent has admitted yet

What the box knows by itself:

    catalogue          services, filter bypasses, picture hosts and system hosts, listed in `hosts/`
    category_sources   where the site categories' public lists are published
    spared_sites       what those lists are not believed about
    domain_table       the patterns in which they are listed
    needs              what a site, a call or a device needs besides its own domains
    background         the hosts that a device talks to by itself
    safe_search        the servers that force SafeSearch
    domains            the one spelling of domains and addresses
    private_names      the names that are never sent out of the home
    typed_sites        what a parent means by a pasted address
    patterns           a line of AdGuard's syntax; `pihole_regexes` rewrites Pi-hole's in it
    pattern_set        which patterns match a name, and how many the box has room for
    written_rules      the rule that a pattern stands for
    words              times, counts and domains as people read them
    budget_words       budgets as people read and type them
    self_check         the device as which the box checks itself

What is decided:

    decisions          `Decision`, the result of every question below, with its typed `Cause`
    admission          Is this host refused, tunnelled or intercepted?
    local_admission    May this device go where a parent's records lead?
    list_matching      Does this list block this host, and does an exception take it out?
    site_categories    What kind of site is this, and which kinds does each preset block?
    listings           Which categories and lists name this host?
    name_blocks        Does a service, a category, homework or a list refuse it?
    openings           What stays open under a time limit, and what is chosen in allow-only mode?
    still_open         Which of those can this device reach now, and why?
    page_parts         Is this request part of such a page?
    calls              Which calls and games still get through, and where do they go?
    apps               Is this app tunnelled, since it will never trust the box?
    time_limits        When does this pause or bedtime end?
    time_left          What is left of this person's budgets?
    screen_time        Which of a person's time online is use?
    day_totals         What does a person's report count, and under which name?
    scans              `Scan`, what the model says about a picture, before anything is decided
    grades             the words for a picture's score
    pictures           Is this picture replaced, and what is it evidence of?
    custom_categories  How do the categories that a parent taught change its score?
    document_refusals  Is this document refused unread?
    document_passes    How far does a yes to one document reach?
    frames             Are these frames of a video unsafe?
    video              Is this video stopped?
    stop_notices       what its viewer is then told
    document_scans     `DocumentScan`, what is found in a document, before anything is decided
    documents          Do the pictures in this document refuse it?
    zones              Does this device move to another zone?
    site_scores        Is this site clean, doubtful or adult?
    interception_failures  What has the box broken, and what mends it?
    tunnels            Do these first bytes open another proxy, or a VPN?
    signs              May this refusal add up to an alert?
    loosenings         What does this change loosen, for whom, and for how long?
    forwarding         Which devices does the firewall let by, or cut off?

A *profile* is a person's settings, which that person's *devices* inherit. A device's *mode* says what is
filtered: pictures, domains only, or nothing. Its *zone* (trusted, neutral or untrusted) is the threshold
at which a picture is replaced. A *rule* is a parent's word on one domain and its subdomains.
"""
