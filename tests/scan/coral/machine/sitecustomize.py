"""On a process's PYTHONPATH, this has it use the stand-ins that $STAND_IN/machine.json names."""

import json
import os
import sys
from pathlib import Path
from types import SimpleNamespace

from hearthgate_models.edgetpu import compiler, device, obstacles

machine = json.loads(Path(os.environ["STAND_IN"], "machine.json").read_text())
compiler.ARCHIVE_URL = machine["url"]
compiler.ARCHIVE_SHA256 = machine["sha256"]

if "folder" in machine:
    folder = Path(machine["folder"])
    obstacles.platform = SimpleNamespace(system=lambda: "Linux", machine=lambda: "aarch64")
    compiler.cache_folder = lambda: folder / "cache"
    device.USB_DEVICES = folder / "usb"
    device.PCI_DEVICES = folder / "pci"
    device.DRIVEN_CARDS = folder / "apex"
    if "hearthgate_models.edgetpu.isolated" not in sys.orig_argv:
        from hearthgate_models.edgetpu import isolated

        isolated.SOCKET = folder / "compiler.sock"
    if "serve" in sys.orig_argv:
        from hearthgate.scan.coral import supervisor

        supervisor.LOOK_SECONDS = 0.05

if "hearthgate.scan.coral.main" in sys.orig_argv:
    # The stand-in delegate cannot run a compiled file, so it is given the network that follows in that file.
    from hearthgate_models.backend import Backend

    load = Backend.__init__

    def load_the_network(self, network, *arguments):
        load(self, network.rpartition(b"the network follows:")[2], *arguments)

    Backend.__init__ = load_the_network
