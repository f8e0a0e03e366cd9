"""What the tests of the booted image share."""

import json
from pathlib import Path

from tests.appliance.machine import SERVER, SITE

REPOSITORY = Path(__file__).parents[2]
PARTS = "hearthgate-dns hearthgate-proxy hearthgate-admin"
PYTHON = "sudo -u hearthgate /opt/hearthgate/venv/bin/python -u"


def wait_for_units(box):
    box.succeeds("systemctl is-system-running --wait")
    failed = {unit["unit"] for unit in json.loads(box.ssh("systemctl --failed --output=json"))}
    assert not failed, box.ssh("journalctl -p warning -n 60")
    assert box.ssh(f"systemctl is-active {PARTS}").split() == ["active"] * 3


def fetch(box, path):
    curl = ["curl", "-sS", "--max-time", 50, "--cacert", box.folder / "ca.pem"]
    site = ["--resolve", f"{SITE}:443:{SERVER}", f"https://{SITE}{path}"]
    return box.client.run(*curl, *site, check=False).stdout


def is_judged_explicit(body):
    """A picture that could not be scanned gets a placeholder too, without a grade."""
    return body.startswith(b"<svg") and b"explicit" in body
