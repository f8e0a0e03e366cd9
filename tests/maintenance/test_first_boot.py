import codecs
from contextlib import closing
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from hearthgate.store.database import open_settings
from hearthgate.store.household.credentials import is_setup_code, set_password
from hearthgate.store.household.network import load_network
from tests.support.box import invoke

SHIPPED = (Path(__file__).parents[2] / "image_build/overlay/boot/firmware/hearthgate.txt").read_text()
KEY = Ed25519PrivateKey.generate().public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()
WIFI = {"wifi-name": "Zoë's #1 house", "wifi-passphrase": "three = plain #words", "wifi-country": "gb"}


def filled(values):
    text = SHIPPED
    for name, value in values.items():
        text = text.replace(f"\n{name} =", f"\n{name} = {value}")
    return text


class BootPartition:
    """The part of an SD card that a parent edits, and the box that starts from it."""

    def __init__(self, folder, db):
        self.folder = folder
        self.db = db

    def boot(self, content=None):
        if isinstance(content, str):
            content = content.encode()
        if content is not None:
            (self.folder / "hearthgate.txt").write_bytes(content)
        result = invoke(self.folder / "state", "first-boot", self.folder, "--ssh-keys", self.folder / "keys")
        assert result.exit_code == 0, result.output

    def note(self, name):
        path = self.folder / f"hearthgate-{name}.txt"
        return path.read_text() if path.exists() else None

    @property
    def keys(self):
        return (self.folder / "keys").read_text().splitlines()

    @property
    def wifi(self):
        network = load_network(self.db).fields
        if network is None:
            return None
        return tuple(network[name] for name in ("way", "ssid", "passphrase", "country"))


@pytest.fixture
def sd_card(tmp_path):
    with closing(open_settings(tmp_path / "state")) as db:
        yield BootPartition(tmp_path, db)


@pytest.mark.parametrize("content", [SHIPPED, None], ids=["unedited", "deleted"])
def test_with_nothing_filled_in_a_code_is_left_on_the_sd_card(sd_card, content):
    sd_card.boot(content)
    assert is_setup_code(sd_card.db, sd_card.note("code").split()[0])
    assert (sd_card.wifi, sd_card.keys, sd_card.note("problem")) == (None, [], None)


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        (b"", "utf-8"),
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
    ],
)
def test_the_file_is_read_as_notepad_saves_it(sd_card, mark, encoding, newline):
    text = filled(WIFI | {"setup-code": "our own code", "ssh-key": f"{KEY} me@laptop"})
    sd_card.boot(mark + text.replace("\n", newline).encode(encoding))
    assert sd_card.wifi == ("hotspot", "Zoë's #1 house", "three = plain #words", "GB")
    assert not load_network(sd_card.db).trial
    assert is_setup_code(sd_card.db, "our own code")
    assert (sd_card.keys, sd_card.note("problem")) == ([KEY], None)


def test_capitals_spaces_and_quotes_are_forgiven(sd_card):
    sd_card.boot(' WIFI_NAME="Home "\nWifi Passphrase\t=\t\u201cplain words\u201d  \nwifi-country=us')
    assert sd_card.wifi == ("hotspot", "Home ", "plain words", "US")


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (filled(WIFI | {"wifi-passphrase": ""}), "Fill in wifi-passphrase"),
        (filled(WIFI | {"wifi-passphrase": "secret"}), "8 to 63"),
        (filled(WIFI | {"wifi-country": "England"}), "two-letter"),
        (filled(WIFI).encode("cp1252"), "Save the file as UTF-8"),
        (filled({"setup-code": "1234"}), "at least 8"),
        (filled({"ssh-key": "-----BEGIN OPENSSH PRIVATE KEY-----"}), "not a public SSH key"),
        ("\nwifi-password = secret words", "Line 2: Write NAME = VALUE"),
        ("wifi-name = One\nwifi-name = Two", "Line 2: There is a wifi-name higher up"),
    ],
)
def test_a_mistake_is_explained_and_opens_nothing(sd_card, content, problem):
    sd_card.boot(content)
    assert problem in sd_card.note("problem")
    assert "secret" not in sd_card.note("problem")
    assert (sd_card.wifi, sd_card.keys) == (None, [])
    assert is_setup_code(sd_card.db, sd_card.note("code").split()[0])
    sd_card.boot(SHIPPED)
    assert sd_card.note("problem") is None


def test_a_file_saved_with_a_second_extension_is_pointed_out(sd_card):
    (sd_card.folder / "hearthgate.txt.txt").write_text(filled(WIFI))
    sd_card.boot(SHIPPED)
    assert "Rename it" in sd_card.note("problem")


def test_a_restart_keeps_later_choices_and_an_edit_overrides_them(sd_card):
    sd_card.boot(filled(WIFI))
    assert invoke(sd_card.folder / "state", "network", "set", "off", "--no-rollback").exit_code == 0
    code_file = (sd_card.folder / "hearthgate-code.txt").stat()
    sd_card.boot()
    assert sd_card.wifi is None
    assert (sd_card.folder / "hearthgate-code.txt").stat().st_ino == code_file.st_ino
    sd_card.boot(filled(WIFI | {"wifi-name": "Other"}))
    assert sd_card.wifi[1] == "Other"


def test_the_code_is_spent_once_the_box_is_claimed(sd_card):
    sd_card.boot(filled({"setup-code": "our own code"}))
    set_password(sd_card.db, "three plain words")
    sd_card.boot()
    assert sd_card.note("code") is None
    assert not is_setup_code(sd_card.db, "our own code")
