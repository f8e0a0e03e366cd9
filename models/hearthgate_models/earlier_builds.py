"""The hashes of the built-in networks, whose builds differ in their bytes but not in their outputs.

Households hold the earlier files, and files compiled from them. `builder.compilable` is what has changed.
"""

# Each network's SHA-256 today, and then its earlier one.
_FIRST_NETWORK = (
    "638766f4817e9132c616aec615a5f7975602b4421ba092f5126a52c292492021",
    "c3e5ed4a8650bfbc7ae5c81d21eedebcef0241a145c12c18129e9481c3778ea7",
)
_SECOND_OPINION = (
    "b3ca1e5d4909f0d5f45443f4ada089309c4327061fcf6825bef21a5cc2154e44",
    "0b012fe50f4bc5a2ab3952eef5e33675432078a08df132e7c794402c8ec52835",
)
_EMBEDDER = (
    "3acd692f5d549a915311a6c2c5e12fc87dcdb48e7bc789c02f6f2d28893c6907",
    "99af2f020d4be2951b9c8387d262d1be1b6864cf12d0ef74284ac8ba5ca948e2",
)


def equivalent_hashes(sha256: str) -> list[str]:
    """Return a file's hash, and then that of any other build of the same network."""
    for builds in (_FIRST_NETWORK, _SECOND_OPINION, _EMBEDDER):
        if sha256 in builds:
            return [sha256, *(other for other in builds if other != sha256)]
    return [sha256]
