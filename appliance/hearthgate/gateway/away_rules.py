"""The firewall's part for devices that are away. `firewall` sends their packets to these chains.

away_sources   keeps the peers' addresses to their interface, and refuses their IPv6
from_away      marks a peer's flow with its device, and sends it to the chain of that device's `Passage`
to_away        lets only replies from the internet back in
away_input     opens the box's own services to a peer, and nothing else on the box
away_output    keeps the box, and so the proxy, from opening a connection to a peer
"""

from collections.abc import Iterable
from ipaddress import IPv4Network

from hearthgate.gateway.away_link import INTERFACE
from hearthgate.gateway.nft_syntax import anonymous_set, declaration, ipv4_networks, lines
from hearthgate.policy.away import MTU, SUBNET, Away
from hearthgate.policy.forwarding import Forwarding, Passage
from hearthgate.policy.network import Network
from hearthgate.policy.private_names import HOME_NETWORKS

FROM_AWAY = f'iifname "{INTERFACE}"'
TO_AWAY = f'oifname "{INTERFACE}"'

_TCP_AND_IP_HEADER_BYTES = 40
_CLAMP_MSS = f"tcp flags syn tcp option maxseg size set {MTU - _TCP_AND_IP_HEADER_BYTES}"
# A flow to the box begins with a handshake, or with data if the device has just changed its network.
_IS_WIREGUARD = "@th,64,32 { 0x01000000, 0x04000000 }"
_NO_DEVICES = IPv4Network("224.0.0.0/3")


def hairpin_rule(network: Network, away: Away) -> str:
    """Return a rule that hands the box a tunnel that a device at home sends to the home's public address.

    The device can then keep that address as it comes and goes, whatever the router does. The rule goes by
    the port, so it holds when the address has changed too. Such a tunnel is never forwarded, so it is not
    taken for a VPN, cut by a pause or counted as use.
    """
    return f"udp dport {away.port:d} {_IS_WIREGUARD} dnat ip to {network.address.ip}"


def away_chains(network: Network, away: Away, forwarding: Forwarding, service_ports: Iterable[int]) -> str:
    return f"""{lines(_declarations(away, forwarding), depth=1)}

    chain away_sources {{
        type filter hook prerouting priority raw
        iifname "lo" return
        {FROM_AWAY} ip saddr @away_addresses return
        {FROM_AWAY} meta nfproto ipv6 meta l4proto tcp reject with tcp reset
        {FROM_AWAY} meta nfproto ipv6 reject with icmpx admin-prohibited
        {FROM_AWAY} drop
        ip saddr {SUBNET} drop
        ip daddr {SUBNET} drop
        # A service would take an IPv4 address inside an IPv6 one for the address itself.
        ip6 saddr ::ffff:0.0.0.0/96 drop
    }}

    chain from_away {{
        ct mark set ip saddr map @away_ids
        # Only a question for the fallback DNS server has had its destination changed.
        ct status dnat ip saddr @away_{Passage.UNFILTERED} accept
        ip daddr @home_addresses goto refuse
        ct mark . ip daddr @closed_servers reject
        {_CLAMP_MSS}
        ip saddr . ip daddr @away_allowed_addresses goto {Passage.FILTERED}
        {lines(f"ip saddr @away_{passage} goto {passage}" for passage in Passage)}
        drop
    }}

    chain to_away {{
        ct direction reply ct status dnat ip daddr @away_{Passage.UNFILTERED} accept
        {_CLAMP_MSS}
        ct direction reply goto replies
        drop
    }}

    chain away_input {{
        meta l4proto {{ tcp, udp }} th dport {anonymous_set(sorted(set(service_ports)))} accept
        meta l4proto icmp accept
        goto refuse
    }}

    chain away_output {{
        type filter hook output priority filter
        {TO_AWAY} meta nfproto ipv4 ct state new goto refuse
        # A device that heard from the box's own address would keep to it, and be lost once it left home.
        udp sport {away.port:d} ip daddr {network.address.network} ct state new drop
    }}

    chain refuse {{
        meta l4proto tcp reject with tcp reset
        reject
    }}"""


def _declarations(away: Away, forwarding: Forwarding) -> Iterable[str]:
    peers = [(address, device) for device in forwarding.devices for address in device.away_addresses]
    yield declaration("set away_addresses", "type ipv4_addr", [address for address, _ in peers])
    ids = [f"{address} : {device.id}" for address, device in peers]
    yield declaration("map away_ids", "type ipv4_addr : mark", ids)
    for passage in Passage:
        addresses = [address for address, device in peers if device.passage is passage]
        yield declaration(f"set away_{passage}", "type ipv4_addr", addresses)
    allowed = [
        f"{address} . {network}"
        for address, device in peers
        if device.passage is Passage.WITHOUT_VPNS
        for network in ipv4_networks(device.allowed_addresses)
    ]
    yield declaration("set away_allowed_addresses", "type ipv4_addr . ipv4_addr; flags interval", allowed)
    home = ipv4_networks(map(str, (*HOME_NETWORKS, _NO_DEVICES, *(away.public_addresses or ()))))
    yield declaration("set home_addresses", "type ipv4_addr; flags interval", home)
