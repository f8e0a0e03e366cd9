"""Writing values in nftables' syntax."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from ipaddress import IPv4Network, collapse_addresses


def ipv4_networks(texts: Iterable[str]) -> list[IPv4Network]:
    """Parse addresses and networks, and merge any that overlap. Other text must never reach root."""
    networks = []
    for text in texts:
        with suppress(ValueError):
            networks.append(IPv4Network(text))
    return list(collapse_addresses(networks))


def anonymous_set(values: Iterable[object]) -> str:
    return f"{{ {', '.join(map(str, values))} }}"


def declaration(name: str, kind: str, elements: Collection[object]) -> str:
    """Declare a named set or map. nftables has no syntax for an empty list of elements."""
    filling = f" elements = {anonymous_set(elements)};" if elements else ""
    return f"{name} {{ {kind};{filling} }}"


def lines(texts: Iterable[str], depth: int = 2) -> str:
    return ("\n" + "    " * depth).join(texts)
