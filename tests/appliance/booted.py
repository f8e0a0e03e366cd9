"""`make image-test`: one box's life, in order, from a fresh SD card. Its name keeps it out of `make test`."""

import itertools
import json
import os
import shlex
import socket
import ssl
import time
from datetime import UTC, datetime, timedelta
from http.client import HTTPSConnection
from ipaddress import ip_address, ip_network

from cryptography import x509

from tests.appliance.machine import (
    FAMILY_SIDE,
    SD_CARD_BYTES,
    SERVER,
    SITE,
    TAKE_LEASE,
    UPLINK,
    patiently,
)
from tests.appliance.steps import PARTS, PYTHON, fetch, is_judged_explicit, wait_for_units
from tests.support.admin import PASSWORD
from tests.support.documents import pdf
from tests.support.pictures import CARD, PHOTO, fresh
from tests.support.system import needs

pytestmark = needs(
    "qemu-system-aarch64", "mcopy", "sfdisk", "debugfs", "dnsmasq", "busybox", "ssh", "dig", "curl", root=True
)
BROWSING_SECONDS = 60 * float(os.environ.get("BROWSING_MINUTES", 5))
WIFI_NAME = "Zoë's #1 house"
WIFI_PASSPHRASE = "three = plain words"
OPEN_SETTINGS = """
import itertools, pathlib
from hearthgate.store.database import settings_change, open_settings
from hearthgate.store.household.settings import store_value
db = open_settings(pathlib.Path("/var/lib/hearthgate"))
"""


def fill_in(box, values):
    """Fill in the boot file, and save it as Notepad would."""
    text = box.sd_card.read("hearthgate.txt").decode("utf-8-sig").replace("\r\n", "\n")
    for name, value in values.items():
        text = text.replace(f"\n{name} =\n", f"\n{name} = {value}\n")
    box.sd_card.write("hearthgate.txt", text.replace("\n", "\r\n").encode("utf-8-sig"))


def test_the_image_holds_no_key_password_or_machine_id(box):
    assert "Size: 0\n" in box.sd_card.in_root("stat /etc/machine-id")
    ssh_files = box.sd_card.in_root("ls /etc/ssh")
    assert "sshd_config" in ssh_files and "ssh_host" not in ssh_files
    assert "ca.pem" not in box.sd_card.in_root("ls /var/lib/hearthgate")
    assert "Size: 0\n" in box.sd_card.in_root("stat /var/lib/hearthgate/settings.db")
    assert {line.split(":")[1].strip("!*") for line in box.sd_card.in_root("cat /etc/shadow").split()} == {""}
    assert {"start4.elf", "bcm2711-rpi-4-b.dtb", "hearthgate.txt"} <= set(box.sd_card.boot_files())


def test_the_ca_is_made_only_once_the_clock_is_set(box, internet_root):
    fill_in(box, {"ssh-key": box.public_key})
    box.power_on()
    patiently(lambda: box.succeeds("systemctl is-active hearthgate-dns"))
    assert int(box.ssh("date +%s")) < time.time() - 3600
    assert box.succeeds("sudo test ! -e /var/lib/hearthgate/ca.pem")

    box.ssh("sudo tee /etc/mock-internet.pem", internet_root.read_bytes())
    box.ssh("sudo tee /etc/default/hearthgate", b"SERVE_OPTIONS=--upstream-ca /etc/mock-internet.pem\n")
    box.time_is_served.set()
    patiently(lambda: box.succeeds(f"for unit in {PARTS}; do systemctl is-active $unit || exit; done"))
    pem = box.output("hearthgate ca export")
    (box.folder / "ca.pem").write_bytes(pem)
    assert x509.load_pem_x509_certificate(pem).not_valid_before_utc > datetime.now(UTC) - timedelta(days=3)


def test_every_unit_is_up_and_the_root_fills_the_sd_card(box):
    wait_for_units(box)
    assert int(box.ssh("findmnt --bytes --noheadings --output SIZE /")) > 0.85 * SD_CARD_BYTES
    box.ssh("sudo systemd-analyze verify --man=no /etc/systemd/system/hearthgate-*.[spt]*[^d]")


def test_the_box_is_announced_and_claimed_over_ethernet_with_the_code_on_the_sd_card(box):
    answer = box.internet.run("dig", "+short", "-p", 5353, f"@{UPLINK}", "hearthgate.local", text=True)
    assert answer.stdout.split() == [UPLINK]
    code = box.sd_card.read("hearthgate-code.txt").decode().split()[0]
    form = {"code": code, "password": PASSWORD, "again": PASSWORD, "time-zone": "Europe/London"}
    curl = ["curl", "-sSi", "--cacert", box.folder / "ca.pem", "--resolve", f"hearthgate.local:443:{UPLINK}"]
    for name, value in form.items():
        curl += ["--data-urlencode", f"{name}={value}"]
    reply = box.internet.run(*curl, "https://hearthgate.local/start", text=True)
    assert "Location: /welcome" in reply.stdout


def test_a_client_gets_a_lease_and_sees_a_test_card_blocked_over_https(box):
    box.ssh("hearthgate network set inline --no-rollback")
    script = box.folder / "take-lease"
    script.write_text(TAKE_LEASE)
    script.chmod(0o755)
    dhcp = ("busybox", "udhcpc", "-nqf", "-i", "eth0", "-s", script, "-x", "hostname:tablet")
    address, router, dns = patiently(
        lambda: box.client.run(*dhcp, check=False, text=True).stdout.split(), 300
    )
    assert ip_address(address) in ip_network(f"{FAMILY_SIDE}/24", strict=False)
    assert router == dns == FAMILY_SIDE
    assert box.client.run("dig", "+short", f"@{dns}", SITE, text=True).stdout.split() == [SERVER]

    patiently(lambda: "tablet" in box.ssh("hearthgate device list"), 120)
    box.ssh("hearthgate device set tablet --mode pictures --zone neutral --style score")
    patiently(lambda: is_judged_explicit(fetch(box, "/card")), 120)
    assert fetch(box, "/photo") == PHOTO


def test_documents_are_opened_inside_the_proxys_unit(box):
    homework = pdf([PHOTO])
    box.site.serve(homework, "application/pdf", path="/homework.pdf")
    box.site.serve(pdf([CARD]), "application/pdf", path="/card.pdf")
    patiently(lambda: fetch(box, "/homework.pdf") == homework, 180)
    patiently(lambda: b"would hide a picture in it" in fetch(box, "/card.pdf"), 180)


def test_the_timers_jobs_run_and_root_owns_none_of_the_state(box):
    box.ssh("sudo systemctl start hearthgate-upkeep && hearthgate network apply")
    # The DNS service tries to fetch the default blocklists, which the mock internet does not have.
    patiently(lambda: "It has never loaded" in box.ssh("journalctl -u hearthgate-dns"))
    assert box.ssh("sudo find /var/lib/hearthgate /var/cache/hearthgate ! -user hearthgate") == ""


def test_browsing_is_sparing_of_the_sd_card(box):
    """A page of ten new pictures every ten seconds, or as fast as the emulated box can scan them."""

    def bytes_written():
        return 512 * int(box.ssh("cat /sys/block/vda/stat").split()[6])

    def load_page(number):
        context = ssl.create_default_context(cafile=box.folder / "ca.pem")
        connection = HTTPSConnection(SITE, context=context)
        connection.sock = context.wrap_socket(
            box.client.call(socket.create_connection, (SERVER, 443), 120), server_hostname=SITE
        )
        box.client.run("dig", f"@{FAMILY_SIDE}", f"page{number}.{SITE}")
        for _ in range(10):
            connection.request("GET", box.site.serve(fresh(PHOTO), "image/jpeg").partition(":443")[2])
            assert connection.getresponse().read().startswith(PHOTO)
        connection.close()

    box.ssh("sync")
    before = bytes_written()
    start = time.monotonic()
    for pages in itertools.count(1):
        load_page(pages)
        time.sleep(max(0, start + 10 * pages - time.monotonic()))
        if time.monotonic() - start >= BROWSING_SECONDS:
            break
    box.ssh("sync")
    written = bytes_written() - before
    seconds = time.monotonic() - start
    hourly = written / seconds * 3600
    print(f"\n{pages} pages in {seconds:.0f} s wrote {written} bytes: {hourly / 1e6:.0f} MB an hour")
    assert written > 0
    print(box.ssh(f"systemctl show -p Id -p MemoryPeak {PARTS}"))


def test_a_hung_proxy_is_replaced_by_its_watchdog(box):
    restarts = "systemctl show --value -p NRestarts hearthgate-proxy"
    before = int(box.ssh(restarts))
    box.ssh("sudo systemctl kill --kill-whom=main --signal=STOP hearthgate-proxy")
    patiently(lambda: int(box.ssh(restarts)) > before)
    patiently(lambda: is_judged_explicit(fetch(box, "/card")), 300)


def test_the_settings_are_whole_after_a_power_cut_in_mid_write(box):
    writing = """
for count in itertools.count():
    with settings_change(db):
        store_value(db, "first-half", count)
        store_value(db, "second-half", count)
    print(count)
"""
    writer = box.start(f"{PYTHON} -c {shlex.quote(OPEN_SETTINGS + writing)}")
    committed = [int(writer.stdout.readline()) for _ in range(200)][-1]
    assert writer.poll() is None
    box.cut_power()

    fill_in(box, {"wifi-name": WIFI_NAME, "wifi-passphrase": WIFI_PASSPHRASE, "wifi-country": "gb"})
    box.time_is_served.clear()  # a later boot must not need the internet
    box.power_on()
    wait_for_units(box)
    box.time_is_served.set()
    reading = """
print(db.execute("PRAGMA integrity_check").fetchone()[0])
for name in ("first-half", "second-half"):
    print(db.execute("SELECT value FROM settings WHERE name = ?", [name]).fetchone()[0])
"""
    integrity, first, second = box.ssh(f"{PYTHON} -", (OPEN_SETTINGS + reading).encode()).split()
    assert integrity == "ok"
    assert int(first) == int(second) >= committed
    devices = {device["name"]: device for device in json.loads(box.ssh("hearthgate device list --json"))}
    assert (devices["tablet"]["mode"], devices["tablet"]["zone"]) == ("pictures", "neutral")
    assert box.output("hearthgate ca export") == (box.folder / "ca.pem").read_bytes()
    assert "hearthgate-code.txt" not in box.sd_card.boot_files()


def test_a_phone_joins_the_hotspot_from_the_boot_file_and_sees_a_test_card_blocked(box):
    """The second simulated radio is the phone's, in a namespace inside the box."""
    patiently(lambda: box.succeeds("systemctl is-active hearthgate-hotspot"), 120)
    phone = "sudo ip netns exec phone"
    box.ssh("cat > take-lease && chmod +x take-lease", TAKE_LEASE.encode())
    box.ssh("cat > ca.pem", (box.folder / "ca.pem").read_bytes())
    box.ssh(f"wpa_passphrase {shlex.join((WIFI_NAME, WIFI_PASSPHRASE))} > wifi.conf")
    box.ssh("sudo ip netns add phone && sudo iw phy phy1 set netns name phone")
    box.ssh(f"{phone} wpa_supplicant -B -i wlan1 -c wifi.conf")
    address = box.ssh(f"{phone} busybox udhcpc -nqf -t 60 -i wlan1 -s $PWD/take-lease").split()[0]
    assert "RSN:" in box.ssh(f"{phone} iw dev wlan1 scan dump")

    box.ssh(f"hearthgate device set {address} --mode pictures --zone neutral --style score")
    curl = f"{phone} curl -s --cacert ca.pem --resolve {SITE}:443:{SERVER} https://{SITE}"
    patiently(lambda: is_judged_explicit(box.output(f"{curl}/card || true")), 120)
    assert box.output(f"{curl}/photo") == PHOTO


def test_the_box_goes_back_from_hotspot_to_inline(box):
    box.ssh("hearthgate network set inline --no-rollback")
    patiently(lambda: is_judged_explicit(fetch(box, "/card")))
    assert not box.succeeds("systemctl is-active hearthgate-hotspot")
