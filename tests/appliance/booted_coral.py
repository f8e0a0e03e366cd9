"""The Coral in the booted image: a USB device with its ids appears, and the box does the rest.

The kernel's dummy_hcd plugs in a gadget, so sysfs and udev are real, as are qemu-user and the units. The
compiler and libedgetpu are stand-ins, which a drop-in points the proxy at.
"""

import json
import shlex

import pytest

from tests.appliance.machine import patiently, run
from tests.appliance.steps import REPOSITORY, fetch, is_judged_explicit, wait_for_units
from tests.scan.coral.stand_ins import HERE, X86_CC, compiler_archive, compiler_files, network_of, reach_of
from tests.support.system import needs

ARM_CC = "aarch64-linux-gnu-gcc"
pytestmark = needs("qemu-system-aarch64", ARM_CC, X86_CC, root=True)

FOLDER = "/var/cache/hearthgate/stand-in"
DROP_IN = "/run/systemd/system/hearthgate-proxy.service.d/stand-in.conf"
GADGET = "/sys/kernel/config/usb_gadget/coral"
COMPILED = "/var/lib/hearthgate/models/edgetpu"
# The stand-in compiler waits for this file, in a folder that its sandbox can see.
FINISH = "/run/stand-in-may-finish"
SETTINGS = f"""[Service]
Environment=STAND_IN={FOLDER} PYTHONPATH={FOLDER} LD_LIBRARY_PATH={FOLDER}
Environment=SSL_CERT_FILE=/etc/mock-internet.pem
"""
MAKE_GADGET = f"""
modprobe --all dummy_hcd libcomposite usb_f_ss_lb
mountpoint --quiet /sys/kernel/config || mount -t configfs none /sys/kernel/config
mkdir {GADGET} && cd {GADGET}
echo 0x1a6e >idVendor
echo 0x089a >idProduct
mkdir configs/c.1 functions/Loopback.0
ln -s functions/Loopback.0 configs/c.1/
"""
CLEAN_UP = f"""
set +e
echo >{GADGET}/UDC
rm {GADGET}/configs/c.1/Loopback.0
rmdir {GADGET}/configs/c.1 {GADGET}/functions/Loopback.0 {GADGET}
rm -rf {DROP_IN} {FOLDER} {FINISH} {COMPILED} /var/cache/hearthgate/compiler
mv {COMPILED}.aside {COMPILED}
systemctl daemon-reload
systemctl restart hearthgate-proxy
"""


def as_root(box, script):
    return box.ssh(f"sudo sh -ec {shlex.quote(script)}")


def wait_for(box, stage):
    """Return the status once the Coral is at this stage. A failure ends the wait, with its cause."""

    def status():
        found = json.loads(box.ssh("hearthgate status --json"))
        if found["coral"] in ("not compiled", "failed"):
            journal = box.ssh("journalctl -n 40 -u hearthgate-proxy -u 'hearthgate-compiler*'")
            pytest.fail(f"{found['notices']}\n{journal}")
        return found if found["coral"] == stage else None

    return patiently(status)


@pytest.fixture(scope="module")
def stick(box, model, tmp_path_factory):
    """A gadget that is ready to be plugged in, and a proxy that will use the stand-ins."""
    folder = tmp_path_factory.mktemp("coral")
    archive, sha256 = compiler_archive(compiler_files(folder, network_of(model)), FINISH)
    run(ARM_CC, "-w", "-shared", "-fPIC", "-o", folder / "delegate", REPOSITORY / "tests/scan/delegate.c")
    url = box.site.serve(archive, path="/compiler.tar.gz")
    files = {
        "libedgetpu.so.1": (folder / "delegate").read_bytes(),
        "mode": b"working",
        "machine.json": json.dumps({"url": url, "sha256": sha256}).encode(),
        "sitecustomize.py": (HERE / "machine/sitecustomize.py").read_bytes(),
    }
    box.ssh(f"sudo -u hearthgate mkdir -p {FOLDER}")
    for name, content in files.items():
        box.ssh(f"sudo -u hearthgate dd of={FOLDER}/{name}", content)
    # An image that was built with the Coral's parts has a compiled model already.
    as_root(box, f"test ! -e {COMPILED} || mv {COMPILED} {COMPILED}.aside")
    try:
        as_root(box, f"{MAKE_GADGET}\nmkdir -p $(dirname {DROP_IN})\necho {shlex.quote(SETTINGS)} >{DROP_IN}")
        as_root(box, "systemctl daemon-reload && systemctl restart hearthgate-proxy")
        yield
    finally:
        as_root(box, CLEAN_UP)
    wait_for_units(box)


def test_a_stick_that_is_plugged_in_has_the_model_compiled_while_pictures_are_scanned(box, stick):
    as_root(box, f"echo dummy_udc.0 >{GADGET}/UDC")
    assert wait_for(box, "compiling")["backend"] == "CPU"
    patiently(lambda: wait_for(box, "compiling") and box.succeeds("pgrep -x qemu-x86_64"))
    patiently(lambda: is_judged_explicit(fetch(box, "/card")))
    as_root(box, f"touch {FINISH}")
    assert wait_for(box, "working")["backend"] == "Edge TPU"
    patiently(lambda: is_judged_explicit(fetch(box, "/card")))


def test_the_service_may_open_the_sticks_node(box, stick):
    assert box.ssh("find /dev/bus/usb -type c -group plugdev -perm 660")


def test_the_compiler_reached_no_secret_and_no_network(box, stick):
    reach = reach_of(box.output(f"sudo sh -c 'tail -c 200 {COMPILED}/*.tflite'"))
    assert (reach["key"], reach["settings"], reach["sockets"], reach["nice"]) == (0, 0, 0, 19)
    assert reach["user"] not in (0, int(box.ssh("id -u hearthgate")))


def test_the_report_describes_the_stick(box, stick):
    """An emulated self-test can miss its deadline while the report takes its timings, and is then retried."""
    report = json.loads(box.ssh("hearthgate doctor --report --json"))
    print(json.dumps(report, indent=2))
    assert (report["coral"]["USB sticks"], report["coral"]["compiled model"]) == (1, "fits")
    assert (report["coral"]["emulator"], report["coral"]["compiler unit"]) == ("installed", "yes")
    assert report["services"]["proxy running"] == "yes"
    assert report["self-test"]["explicit card's score"] > report["self-test"]["plain card's score"]
