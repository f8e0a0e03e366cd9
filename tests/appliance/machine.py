"""The built image in QEMU, in a namespace where the only internet is a router, a time server and a site."""

import json
import socket
import struct
import subprocess
import threading
import time
from contextlib import ExitStack, suppress
from itertools import chain

from tests.support.box import eventually
from tests.support.network import Network
from tests.support.origin import Origin

ROUTER = "192.168.50.1"
UPLINK = "192.168.50.2"
FAMILY_SIDE = "192.168.177.1"
SERVER = "203.0.113.10"
SITE = "pictures.example"
# These give the kernel QEMU's serial port, two simulated radios, and time for its slow emulated disk.
QEMU_KERNEL_OPTIONS = "console=ttyAMA0 modules_load=mac80211_hwsim systemd.default_device_timeout_sec=600"
SD_CARD_BYTES = 8 * 2**30
SECTOR_BYTES = 512
SECONDS_FROM_1900_TO_1970 = 2208988800
# Busybox's DHCP client leaves it to this script to configure the interface.
TAKE_LEASE = """#!/bin/sh
[ "$1" = bound ] || exit 0
ip address replace "$ip/$mask" dev "$interface"
ip route replace default via "$router"
echo "$ip $router $dns"
"""


def run(*command, **options):
    return subprocess.run([*map(str, command)], check=True, stdout=subprocess.PIPE, **options).stdout


def patiently(check, seconds=600):
    return eventually(check, seconds, pause=2)


class SdCard:
    """The image, written to a file of an SD card's size, whose partitions are read without mounting."""

    def __init__(self, image, path):
        self.path = path
        path.touch()
        with path.open("r+b") as flashed:
            subprocess.run(["xz", "--decompress", "--stdout", image], stdout=flashed, check=True)
            flashed.truncate(SD_CARD_BYTES)
        partitions = json.loads(run("sfdisk", "--json", path))["partitiontable"]["partitions"]
        boot, root = partitions
        self._boot = f"{path}@@{boot['start'] * SECTOR_BYTES}"
        self._root = f"{path}?offset={root['start'] * SECTOR_BYTES}"

    def boot_files(self):
        return run("mdir", "-b", "-i", self._boot, text=True).replace("::/", "").split()

    def read(self, name):
        return run("mtype", "-i", self._boot, f"::{name}")

    def write(self, name, content):
        run("mcopy", "-o", "-i", self._boot, "-", f"::{name}", input=content)

    def in_root(self, request):
        return run("debugfs", "-R", request, self._root, text=True, stderr=subprocess.DEVNULL)


class Machine(ExitStack):
    """The emulated box, with a mock internet on one side and a family's device on the other."""

    def __init__(self, image, folder, certificate):
        super().__init__()
        self.folder = folder
        self.sd_card = SdCard(image, folder / "sd-card.img")
        self.callback(self.sd_card.path.unlink)
        self.time_is_served = threading.Event()
        network = self.enter_context(Network())
        self.internet = network.host("internet")
        self.client = network.host("client")
        self._start_internet()
        self.site = self.enter_context(self.internet.call(Origin, certificate, SITE, SERVER, 443))
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / "key")
        self.public_key = (folder / "key.pub").read_text().strip()

    def _spawn(self, *command, **options):
        process = self.enter_context(subprocess.Popen([*self.internet.prefix, *map(str, command)], **options))
        self.callback(process.kill)
        return process

    def _start_internet(self):
        for tap in ("wan", "lan"):
            self.internet.ip(f"tuntap add {tap} mode tap")
        self.internet.ip("link add family type bridge")
        Network.link(self.internet, "cable", self.client, "eth0")
        for setting in ("lan master family up", "cable master family", "family up", "wan up"):
            self.internet.ip(f"link set {setting}")
        self.internet.add_addresses("wan", f"{ROUTER}/24", f"{SERVER}/32")
        self._spawn(
            "dnsmasq",
            "--keep-in-foreground",
            "--conf-file=/dev/null",
            "--pid-file",
            "--leasefile-ro",
            "--no-resolv",
            "--no-hosts",
            "--interface=wan",
            "--local=/#/",
            f"--address=/{SITE}/pool.ntp.org/{SERVER}",
            f"--dhcp-range={UPLINK},{UPLINK}",
        )
        sock = self.enter_context(self.internet.call(socket.socket, type=socket.SOCK_DGRAM))
        sock.bind((SERVER, 123))
        threading.Thread(target=self._serve_time, args=(sock,), daemon=True).start()

    def _serve_time(self, sock):
        with suppress(OSError):
            while True:
                request, peer = sock.recvfrom(512)
                now = struct.pack("!Q", int((time.time() + SECONDS_FROM_1900_TO_1970) * 2**32))
                head = struct.pack("!BBbbII4s", 0x24, 1, 4, -20, 0, 0, b"MOCK")  # RFC 4330, 4
                if self.time_is_served.is_set():
                    sock.sendto(head + now + request[40:48] + now + now, peer)

    def power_on(self):
        """Do what the Pi's firmware would: start the kernel that config.txt names. A Pi 4 has no clock."""
        config = self.sd_card.read("config.txt").decode().replace("initramfs ", "initramfs=").splitlines()
        names = dict(line.split("=", 1) for line in config if line.startswith(("kernel=", "initramfs=")))
        for role, name in names.items():
            (self.folder / role).write_bytes(self.sd_card.read(name))
        command_line = self.sd_card.read("cmdline.txt").decode().strip()
        options = [
            ("-M", "virt"),
            ("-cpu", "cortex-a72"),
            ("-smp", 2),
            ("-m", 2048),
            ("-display", "none"),
            ("-rtc", "base=1970-01-02"),
            ("-chardev", f"file,id=log,path={self.folder}/console.log,append=on"),
            ("-serial", "chardev:log"),
            ("-kernel", self.folder / "kernel"),
            ("-initrd", self.folder / "initramfs"),
            ("-append", f"{command_line} {QEMU_KERNEL_OPTIONS}"),
            ("-drive", f"file={self.sd_card.path},format=raw,if=virtio"),
            ("-device", "virtio-rng-pci"),
            ("-netdev", "tap,id=wan,ifname=wan,script=no,downscript=no"),
            ("-device", "virtio-net-pci,netdev=wan,romfile="),
            ("-netdev", "tap,id=lan,ifname=lan,script=no,downscript=no"),
            ("-device", "virtio-net-pci,netdev=lan,romfile="),
        ]
        self._qemu = self._spawn("qemu-system-aarch64", "-nodefaults", *chain.from_iterable(options))
        patiently(lambda: self._qemu.poll() is not None or self.succeeds("true"), 900)
        assert self._qemu.poll() is None, "QEMU has ended"

    def cut_power(self):
        self._qemu.kill()
        self._qemu.wait()

    def start(self, command, **options):
        ssh = [
            "ssh",
            "-F",
            "none",
            "-i",
            self.folder / "key",
            "-oBatchMode=yes",
            "-oLogLevel=error",
            "-oStrictHostKeyChecking=accept-new",
            f"-oUserKnownHostsFile={self.folder}/hosts",
            "-oConnectTimeout=60",
        ]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return self._spawn(*ssh, f"parent@{UPLINK}", command, **pipes | options)

    def succeeds(self, command):
        process = self.start(command)
        process.communicate(timeout=900)
        return process.returncode == 0

    def output(self, command, given=b""):
        process = self.start(command)
        output, errors = process.communicate(given, timeout=900)
        assert process.returncode == 0, (output + errors).decode(errors="replace")
        return output

    def ssh(self, command, given=b""):
        return self.output(command, given).decode().strip()
