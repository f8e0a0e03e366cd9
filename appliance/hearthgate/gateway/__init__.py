"""Putting the box in the path: nftables, dnsmasq (for DHCP only) and hostapd.

`firewall` and `daemons` only render text. `apply` is the root one-shot that loads it, and `links` gives
the box its address. The services have no privilege: `watch` tells systemd when to run the one-shot again.
"""
