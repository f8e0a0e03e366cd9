"""WireGuard's keys, in the Base64 that its tools use."""

import base64

from hearthgate.errors import UserError

_KEY_BYTES = 32


def new_private_key() -> str:
    from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey  # DNS does without it.

    return _encoded(X25519PrivateKey.generate().private_bytes_raw())


def public_key_of(private_key: str) -> str:
    from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

    return _encoded(
        X25519PrivateKey.from_private_bytes(_decoded(private_key)).public_key().public_bytes_raw()
    )


def checked_key(text: str) -> str:
    """Return a stored key written afresh, so that it can be nothing else. Raises `UserError`."""
    return _encoded(_decoded(text))


def _encoded(key: bytes) -> str:
    return base64.b64encode(key).decode()


def _decoded(text: str) -> bytes:
    try:
        key = base64.b64decode(text, validate=True)
    except ValueError:
        key = b""
    if len(key) != _KEY_BYTES:
        raise UserError("A stored WireGuard key is damaged.")
    return key
