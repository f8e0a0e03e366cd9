"""Has OpenSSL prefer the key exchange and the cipher that cost this processor least.

Python's `ssl` can order neither key exchanges nor TLS 1.3's cipher suites. OpenSSL's configuration can, but
it is read once, when the library is first used. So this module imports nothing that uses it.
"""

import os
from functools import cache

from hearthgate.system.lan import read_words

_AES_SUITES = "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384"
_CHACHA_SUITE = "TLS_CHACHA20_POLY1305_SHA256"
_AES_CIPHERS = (
    "ECDHE-ECDSA-AES128-GCM-SHA256:ECDHE-RSA-AES128-GCM-SHA256:"
    "ECDHE-ECDSA-AES256-GCM-SHA384:ECDHE-RSA-AES256-GCM-SHA384"
)
_CHACHA_CIPHERS = "ECDHE-ECDSA-CHACHA20-POLY1305:ECDHE-RSA-CHACHA20-POLY1305"
# A hello carries a key for the first. A peer that lacks it asks for another, at the cost of a round trip.
_GROUPS = "X25519:P-256:P-384:P-521"
# OpenSSL 3.5 adds the post-quantum hybrid that browsers use. A star marks each group that gets a key.
_HYBRID_GROUPS = f"?*X25519MLKEM768/*{_GROUPS}"
# OpenSSL would also offer DSA and SHA-224, which no browser does.
_SIGNATURES = (
    "ECDSA+SHA256:ECDSA+SHA384:ECDSA+SHA512:ed25519:RSA-PSS+SHA256:RSA-PSS+SHA384:RSA-PSS+SHA512:"
    "rsa_pss_pss_sha256:rsa_pss_pss_sha384:rsa_pss_pss_sha512:RSA+SHA256:RSA+SHA384:RSA+SHA512"
)
_CONFIGURATION = """openssl_conf = library
[library]
ssl_conf = ssl
[ssl]
system_default = contexts
[contexts]
MinProtocol = TLSv1.2
Groups = {groups}
Ciphersuites = {suites}
SignatureAlgorithms = {signatures}
"""


def configure_openssl() -> None:
    """Set the defaults of every TLS context in this process. Call it before `ssl` or `hashlib` is imported.

    They take the place of the system's openssl.cnf. A file that the owner names in `OPENSSL_CONF` is obeyed.
    """
    if "OPENSSL_CONF" in os.environ:
        return
    import _ssl  # Unlike `ssl`, this leaves the configuration unread.

    groups = _HYBRID_GROUPS if _ssl.OPENSSL_VERSION_INFO >= (3, 5) else _GROUPS
    suites = _fastest_first(_AES_SUITES, _CHACHA_SUITE)
    configuration = _CONFIGURATION.format(groups=groups, suites=suites, signatures=_SIGNATURES)
    # A pipe stands in for the file, so that this works on a full disk.
    reading, writing = os.pipe()
    os.write(writing, configuration.encode())
    os.close(writing)
    os.environ["OPENSSL_CONF"] = f"/dev/fd/{reading}"
    _ssl._SSLContext(_ssl.PROTOCOL_TLS_CLIENT)  # This has it read.
    del os.environ["OPENSSL_CONF"]
    os.close(reading)


def preferred_ciphers() -> str:
    """Return TLS 1.2's modern cipher suites in this processor's order, for `SSLContext.set_ciphers`."""
    return _fastest_first(_AES_CIPHERS, _CHACHA_CIPHERS)


@cache
def has_aes_instructions() -> bool:
    """A Pi 4 has none, and ChaCha20 is then several times as fast. A system that does not tell has them."""
    features = [words for words in read_words("/proc/cpuinfo") if words[0] in ("flags", "Features")]
    return all("aes" in words for words in features)


def _fastest_first(aes: str, chacha: str) -> str:
    return f"{aes}:{chacha}" if has_aes_instructions() else f"{chacha}:{aes}"
