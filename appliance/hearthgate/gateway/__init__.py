"""Making the box the home's gateway, so that devices are filtered with no proxy setting.

That takes nftables, dnsmasq (for DHCP only) and, for a hotspot, hostapd. They need root, and nothing that
faces the network has it. So the work is done by the *one-shot*, `hearthgate network apply`, which systemd
runs as root every minute, and whenever the file `network.changed` appears in the state folder.

In the services, unprivileged:

    ports       notes where each one listens, for the firewall to close to the uplink
    watch       makes that file when the firewall should change, and names devices from their leases
    proof       tells whether the table is loaded, and when the one-shot last ran
    counters    passes on what the firewall has seen of games over UDP, and of VPNs
    away_name   follows where the home's public name leads

In the one-shot:

    apply       makes a `GatewayPlan` from the settings, carries it out, and rolls back what fails
    firewall    renders the nftables table
    away_rules  renders its chains for devices that are away
    nft_syntax  writes sets and addresses for both
    away_link   keeps the WireGuard interface, and reports who has connected
    daemons     renders the configuration of dnsmasq and hostapd
    links       sets the box's address and route, and undoes them
    leases      reads dnsmasq's leases, and sees whether it has stopped
    dhcp_probe  looks for another DHCP server
    system      runs programs and writes files

The *topology* is hotspot, inline or one-armed; see `policy.network`. The *LAN* is the interface on the
family's side, and the *uplink* is the one on the router's. A one-armed box has one interface for both.
A choice is *on trial* until a parent confirms it. The *gateway folder*, `folder` in this package, holds
the daemons' files and the notes of what to undo. docs/network.md describes the result.
"""
