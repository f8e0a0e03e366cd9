"""The configuration of dnsmasq and hostapd."""

import hashlib
from pathlib import Path

from hearthgate.policy.network import Network

DNSMASQ_FILE = "dnsmasq.conf"
HOSTAPD_FILE = "hostapd.conf"
LEASES_FILE = "leases"
LEASE_HOURS = 12

# IEEE 802.11i, H.4 derives the key from the passphrase with these.
_PSK_ITERATIONS = 4096
_PSK_BYTES = 32


def dnsmasq_conf(network: Network, folder: Path) -> str:
    """Return a configuration that serves DHCP, and names the box as both the gateway and the DNS server."""
    box = network.address.ip
    subnet = network.address.network
    # The lowest eighth of the subnet is left for routers and printers with fixed addresses.
    first = subnet[subnet.num_addresses // 8]
    last = subnet[-2]
    # The router's address is reserved for a client that does not exist, so that no device is given it.
    reserved = f"dhcp-host=id:hearthgate-router,{network.router}\n" if network.router else ""
    return f"""# DHCP only: Hearthgate answers DNS itself.
port=0
interface={network.lan}
bind-dynamic
dhcp-authoritative
dhcp-range={first},{last},{subnet.netmask},{LEASE_HOURS}h
dhcp-option=option:router,{box}
dhcp-option=option:dns-server,{box}
dhcp-leasefile={folder / LEASES_FILE}
quiet-dhcp
{reserved}"""


def hostapd_conf(network: Network) -> str:
    """Return the configuration of a WPA2 access point.

    The SSID and the key are written in hexadecimal, so that nothing that a user types can become a setting.
    """
    ssid = network.ssid.encode()
    key = hashlib.pbkdf2_hmac("sha1", network.passphrase.encode(), ssid, _PSK_ITERATIONS, _PSK_BYTES)
    return f"""interface={network.lan}
ssid2={ssid.hex()}
utf8_ssid=1
country_code={network.country}
ieee80211d=1
hw_mode=g
channel=6
ieee80211n=1
wmm_enabled=1
auth_algs=1
wpa=2
wpa_key_mgmt=WPA-PSK
rsn_pairwise=CCMP
wpa_psk={key.hex()}
# Protected management frames stop clients joining a Pi 4.
ieee80211w=0
"""
