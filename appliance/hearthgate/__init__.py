"""Hearthgate: a box for the home network that filters domains by DNS, and pictures in a proxy.

A package imports only those on the lines below its own:

    cli                                   the `hearthgate` command
    service                               builds the long-lived objects, and wires them together
    checks, maintenance, moving_in, demo  self-checks; health and backups; imports; the demo gallery
    proxy, dns, gateway, lists, learning  connections; the DNS filter; the firewall; blocklists; training
    alerts                                messages to parents, on the same level as those
    filtering                             what happens to a response: pictures, text, video, documents
    http, scan, operations                HTTP on the wire; the workers; steps that the CLI and site share
    store, control, content, ca           SQLite; the control sockets; formats inside a body; the CA
    system, updates                       sockets, interfaces, neighbours and systemd; changing version
    policy, config                        every decision, as pure functions; the options of one run
    errors                                the exceptions whose messages are shown to people

The admin site is in `hearthgate_admin`, and the picture classifier in `hearthgate_models`.
Start with docs/architecture.md, which draws the processes and a request's path, and defines the terms.
"""
