"""The text file on the card's boot partition, and the notes that the box leaves beside it."""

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
from hearthgate.policy.network import parse_network
from hearthgate.store.database import Database, state_dir_of
from hearthgate.store.household.credentials import choose_setup_code, is_claimed, setup_code
from hearthgate.store.household.network import choose_network
from hearthgate_models.files import atomic_write

BOOT_FILE, CODE_FILE, PROBLEM_FILE = "hearthgate.txt", "hearthgate-code.txt", "hearthgate-problem.txt"
_WIFI_FIELDS = {"wifi-name": "ssid", "wifi-passphrase": "passphrase", "wifi-country": "country"}
_NAMES = (*_WIFI_FIELDS, "setup-code", "ssh-key")
# Editors on a Mac curl the quotes.
_QUOTED = re.compile(r'"(.*)"|\u201c(.*)\u201d')


@dataclass
class BootFile:
    values: dict[str, str] = field(default_factory=dict)
    ssh_keys: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    @contextmanager
    def noting_problems(self, where: str) -> Iterator[None]:
        """One mistake must not cost the parent the rest of the file, or the code."""
        try:
            yield
        except UserError as error:
            self.problems.append(f"{where}: {error}")

    def add_line(self, line: str) -> None:
        """No message repeats the line, which may hold the passphrase and goes to the log."""
        name, equals, value = (part.strip() for part in line.partition("="))
        name = re.sub(r"[\s_]+", "-", name.lower())
        if not equals or name not in _NAMES:
            raise UserError(f"Write NAME = VALUE, where NAME is one of {', '.join(_NAMES)}.")
        if quoted := _QUOTED.fullmatch(value):
            value = quoted[1] or quoted[2] or ""
        if not value:
            return
        if name == "ssh-key":
            self.ssh_keys.append(_checked_ssh_key(value))
        elif "\ufffd" in value:
            raise UserError(f"The {name} has letters that cannot be read. Save the file as UTF-8.")
        elif self.values.setdefault(name, value) != value:
            raise UserError(f"There is a {name} higher up, and that one is used.")


def parse_boot_file(content: bytes) -> BootFile:
    boot_file = BootFile()
    text, _ = webencodings.decode(content, "utf-8")
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if line and not line.startswith("#"):
            with boot_file.noting_problems(f"Line {number}"):
                boot_file.add_line(line)
    return boot_file


def apply_boot_file(db: Database, boot_dir: Path) -> BootFile:
    """Safe at every boot: it writes only what differs."""
    path = boot_dir / BOOT_FILE
    boot_file = parse_boot_file(path.read_bytes() if path.exists() else b"")
    if (doubled := boot_dir / f"{BOOT_FILE}.txt").exists():  # Windows hides the first ".txt"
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
    """Only when the file has changed, so that a restart does not undo a choice made in the browser."""
    wifi = {_WIFI_FIELDS[name]: values[name] for name in _WIFI_FIELDS if name in values}
    if not wifi:
        return
    if missing := [name for name in _WIFI_FIELDS if name not in values]:
        raise UserError(f"Fill in {' and '.join(missing)} too.")
    last_applied = state_dir_of(db) / "boot-file-wifi"
    digest = hashlib.sha256(json.dumps(wifi).encode()).digest()
    if not last_applied.exists() or last_applied.read_bytes() != digest:
        choose_network(db, parse_network({"way": "hotspot", **wifi}), rollback=False)
        atomic_write(last_applied, digest)


def _checked_ssh_key(line: str) -> str:
    key = " ".join(line.split()[:2])
    try:
        load_ssh_public_key(key.encode())
    except (ValueError, UnsupportedAlgorithm):
        raise UserError("This is not a public SSH key. Paste the one line of your .pub file.") from None
    return key


def _leave_note(path: Path, lines: list[str]) -> None:
    content = "".join(f"{line}\r\n" for line in lines).encode()
    if not content:
        path.unlink(missing_ok=True)
    elif not path.exists() or path.read_bytes() != content:
        atomic_write(path, content)
