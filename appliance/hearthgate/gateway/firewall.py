"""The one nftables table that Hearthgate owns."""

from collections.abc import Sequence
from typing import NamedTuple

from hearthgate.policy.mac_sets import MacSets
from hearthgate.policy.network import Network

TABLE = "inet hearthgate"
# Declaring the table first lets the deletion succeed when there is none. A file loads as one transaction.
REMOVE = f"table {TABLE}\ndelete table {TABLE}\n"
DEFAULT_PORTS = (53, 80, 443, 5300, 8080, 8081)


class Services(NamedTuple):
    dns_port: int
    proxy_port: int
    dns_up: bool
    proxy_up: bool


def firewall(
    network: Network, mac_sets: MacSets, services: Services, spare_dns: str | None, fail_open: bool
) -> str:
    """`spare_dns` answers the adults whenever nothing listens on the box."""
    box, lan, subnet = network.address.ip, f'"{network.lan}"', network.address.network
    all_up = services.dns_up and services.proxy_up
    # When the filter is down, a parent may have chosen to treat everyone as an adult.
    adults = "ether saddr != @cut_off" if fail_open and not all_up else "ether saddr @unfiltered"
    dns = "meta l4proto { tcp, udp } th dport 53"
    ports = _set(sorted({*DEFAULT_PORTS, services.dns_port, services.proxy_port}))
    spare = (
        f"{adults} ip daddr {box} {dns} dnat ip to {spare_dns}"
        if spare_dns
        else "# No other DNS server is known."
    )
    return f"""{REMOVE}table {TABLE} {{
    set unfiltered {{ type ether_addr; {_elements(mac_sets.unfiltered)}}}
    set cut_off {{ type ether_addr; {_elements(mac_sets.cut_off)}}}

    chain divert {{
        type nat hook prerouting priority dstnat
        iifname != {lan} return
        meta nfproto ipv6 return
        ip daddr {box} {dns} socket transparent 0 return
        {spare if services.dns_port == 53 or not services.dns_up else ""}
        {adults} ip daddr != {box} return
        {dns} dnat ip to {box}:{services.dns_port}
        fib daddr type != unicast return
        tcp dport 853 return
        # Web traffic can be on any port. The proxy relays whatever is not.
        meta l4proto tcp dnat ip to {box}:{services.proxy_port}
    }}

    chain forward {{
        type filter hook forward priority filter
        iifname != {lan} oifname != {lan} return
        meta nfproto ipv6 reject with icmpx admin-prohibited
        # No rule accepts a device's established flows, so a pause or a new mode cuts them too.
        ct direction reply ip daddr {subnet} ip saddr != {subnet} accept
        iifname != {lan} drop
        {adults} accept
        ct direction reply ct status dnat accept
        meta l4proto tcp reject with tcp reset
        ether saddr @cut_off reject
        udp dport {{ 53, 80, 443, 784, 853, 8443, 8853 }} reject
        {"accept" if all_up else "reject"}
    }}

    chain input {{
        type filter hook input priority filter
        iifname {{ "lo", {lan} }} return
        ct state established,related return
        meta l4proto {{ tcp, udp }} th dport {ports} drop
    }}

    chain masquerading {{
        type nat hook postrouting priority srcnat
        iifname {lan} meta nfproto ipv4 masquerade
    }}
}}
"""


def _set(values: Sequence[object]) -> str:
    return f"{{ {', '.join(map(str, values))} }}"


def _elements(macs: Sequence[str]) -> str:
    return f"elements = {_set(macs)}; " if macs else ""
