"""The text file on the SD card's boot partition, and the notes that the box leaves beside it.

A parent can edit that partition on any computer. So the *boot file* sets up a box that has no screen: its
hotspot, its set-up code and its SSH keys. The box answers with the code, and with any mistakes that it found.
"""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import webencodings
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_ssh_public_key

from hearthgate.errors import UserError
from hearthgate.policy.network import Topology, parse_network
from hearthgate.store.database import Database, state_dir_of
from hearthgate.store.household.credentials import choose_setup_code, is_claimed, setup_code
from hearthgate.store.household.network import choose_network
from hearthgate_models.files import atomic_write

BOOT_FILE = "hearthgate.txt"
CODE_FILE = "hearthgate-code.txt"
PROBLEM_FILE = "hearthgate-problem.txt"

# These names in the boot file set these fields of a network.
_WIFI_FIELDS = {"wifi-name": "ssid", "wifi-passphrase": "passphrase", "wifi-country": "country"}
_NAMES = (*_WIFI_FIELDS, "setup-code", "ssh-key")
# A value may be in straight quotes, or in the curly ones that editors on a Mac put in their place.
_QUOTES = (('"', '"'), ("\u201c", "\u201d"))


@dataclass
class BootFile:
    """What a boot file sets, and a sentence for the parent about each mistake in it."""

    values: dict[str, str] = field(default_factory=dict)
    ssh_keys: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    @contextmanager
    def noting_problems(self, where: str) -> Iterator[None]:
        """Note a `UserError` and carry on, so that one mistake costs neither the other lines nor the code."""
        try:
            yield
        except UserError as error:
            self.problems.append(f"{where}: {error}")

    def add_line(self, line: str) -> None:
        """Take one `NAME = VALUE`, or raise `UserError`.

        No message repeats the line, because the line may hold the passphrase and messages go to the log.
        """
        name, equals, value = line.partition("=")
        name = re.sub(r"[\s_]+", "-", name.strip().lower())
        if not equals or name not in _NAMES:
            raise UserError(f"Write NAME = VALUE, where NAME is one of {', '.join(_NAMES)}.")
        value = _unquoted(value.strip())
        if not value:
            return
        if name == "ssh-key":
            self.ssh_keys.append(_checked_ssh_key(value))
        elif "\N{REPLACEMENT CHARACTER}" in value:
            raise UserError(f"The {name} has letters that cannot be read. Save the file as UTF-8.")
        elif name not in self.values:
            self.values[name] = value
        elif self.values[name] != value:
            raise UserError(f"There is a {name} higher up, and that one is used.")


def parse_boot_file(content: bytes) -> BootFile:
    """Read UTF-8, or the UTF-16 with a byte order mark that Notepad can save. Mistakes are only noted."""
    boot_file = BootFile()
    text, _ = webencodings.decode(content, "utf-8")
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if line and not line.startswith("#"):
            with boot_file.noting_problems(f"Line {number}"):
                boot_file.add_line(line)
    return boot_file


def apply_boot_file(db: Database, boot_dir: Path) -> BootFile:
    """Apply the hotspot and the set-up code, and leave the notes. The caller installs the SSH keys.

    This is safe to run at every boot, since it writes only what differs.
    """
    path = boot_dir / BOOT_FILE
    boot_file = parse_boot_file(path.read_bytes() if path.exists() else b"")
    # Windows hides extensions, so a parent may add a second one without seeing the first.
    doubled = boot_dir / f"{BOOT_FILE}.txt"
    if doubled.exists():
        boot_file.problems.append(f"{doubled.name} is not read. Rename it to {BOOT_FILE}.")
    with boot_file.noting_problems("The Wi-Fi was not set"):
        _choose_hotspot(db, boot_file.values)
    chosen_code = boot_file.values.get("setup-code")
    if chosen_code and not is_claimed(db) and chosen_code != setup_code(db):
        with boot_file.noting_problems(f"The box uses the code in {CODE_FILE} instead"):
            choose_setup_code(db, chosen_code)
    code = setup_code(db)
    _leave_note(boot_dir / CODE_FILE, [code, "", "Type this at http://hearthgate.local/"] if code else [])
    _leave_note(boot_dir / PROBLEM_FILE, boot_file.problems)
    return boot_file


def _choose_hotspot(db: Database, values: dict[str, str]) -> None:
    """Choose the boot file's hotspot, but only if its Wi-Fi lines have changed since they were last applied.

    Otherwise each restart would undo a choice that was made on the admin site.
    """
    wifi = {_WIFI_FIELDS[name]: values[name] for name in _WIFI_FIELDS if name in values}
    if not wifi:
        return
    if missing := [name for name in _WIFI_FIELDS if name not in values]:
        raise UserError(f"Fill in {' and '.join(missing)} too.")
    last_applied = state_dir_of(db) / "boot-file-wifi"
    digest = hashlib.sha256(json.dumps(wifi).encode()).digest()
    if not last_applied.exists() or last_applied.read_bytes() != digest:
        network = parse_network({"way": Topology.HOTSPOT, **wifi})
        choose_network(db, network, rollback=False)
        atomic_write(last_applied, digest)


def _unquoted(value: str) -> str:
    for opening, closing in _QUOTES:
        if len(value) > 1 and value.startswith(opening) and value.endswith(closing):
            return value[1:-1]
    return value


def _checked_ssh_key(line: str) -> str:
    """Return a public key's type and data, without its comment."""
    key = " ".join(line.split()[:2])
    try:
        load_ssh_public_key(key.encode())
    except (ValueError, UnsupportedAlgorithm):
        raise UserError("This is not a public SSH key. Paste the one line of your .pub file.") from None
    return key


def _leave_note(path: Path, lines: list[str]) -> None:
    """Write a note with Windows line endings, unless it is there already. With no lines, remove the note."""
    content = "".join(f"{line}\r\n" for line in lines).encode()
    if not content:
        path.unlink(missing_ok=True)
    elif not path.exists() or path.read_bytes() != content:
        atomic_write(path, content)
