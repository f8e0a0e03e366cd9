"""The configuration of dnsmasq and hostapd."""

import hashlib
from pathlib import Path

from hearthgate.policy.network import Network

LEASES = "leases"
LEASE_HOURS = 12


def dnsmasq_conf(network: Network, folder: Path) -> str:
    box, subnet = network.address.ip, network.address.network
    # The lowest addresses are left for routers and printers with fixed ones.
    first, last = subnet[subnet.num_addresses // 8], subnet[-2]
    reserved = f"dhcp-host=id:hearthgate-router,{network.router}\n" if network.router else ""
    return f"""# DHCP only: Hearthgate answers DNS itself.
port=0
interface={network.lan}
bind-dynamic
dhcp-authoritative
dhcp-range={first},{last},{subnet.netmask},{LEASE_HOURS}h
dhcp-option=option:router,{box}
dhcp-option=option:dns-server,{box}
dhcp-leasefile={folder / LEASES}
quiet-dhcp
{reserved}"""


def hostapd_conf(network: Network) -> str:
    """The name and the key are in hexadecimal, so that no text of the user's can become a setting."""
    ssid = network.ssid.encode()
    key = hashlib.pbkdf2_hmac("sha1", network.passphrase.encode(), ssid, 4096, 32)  # IEEE 802.11i, H.4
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
