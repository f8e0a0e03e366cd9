"""Finds a Coral, and the network compiled for it, without opening either."""

import re
from contextlib import suppress
from pathlib import Path

from hearthgate_models.earlier_builds import equivalent_hashes
from hearthgate_models.manifest import Manifest
from hearthgate_models.storage import cache_folder

AUTO = "auto"
OFF = "off"
# Without this operator the delegate runs a network on the CPU, and does not say so.
CUSTOM_OPERATOR = b"edgetpu-custom-op"
USB_DEVICES = Path("/sys/bus/usb/devices")
PCI_DEVICES = Path("/sys/class/apex")
# The stick has one vendor and product ID before its firmware loads, and another after.
USB_IDS = {("1a6e", "089a"), ("18d1", "9302")}


def parse_device(text: str) -> str:
    """Return the value of `--coral` unchanged, or raise `ValueError` if it is not valid."""
    if not re.fullmatch(rf"{AUTO}|{OFF}|usb|pci|(usb|pci)?:[0-9]+", text):
        raise ValueError(f"{text!r} is not auto, off, usb, pci, :N, usb:N or pci:N")
    return text


def is_plugged_in() -> bool:
    for vendor in USB_DEVICES.glob("*/idVendor"):
        with suppress(OSError):  # The device may have been unplugged meanwhile.
            product = vendor.with_name("idProduct")
            if (vendor.read_text().strip(), product.read_text().strip()) in USB_IDS:
                return True
    return any(PCI_DEVICES.glob("apex_*"))


def compiled_path(root: Path, manifest: Manifest) -> Path:
    """Return where the compiled network belongs under the state folder or the cache.

    The file is named after the network's hash, so that it outlives a calibration and never serves another
    network.
    """
    return root / "models" / "edgetpu" / f"{manifest.network.sha256}.tflite"


def find_compiled(state_dir: Path, manifest: Manifest) -> Path | None:
    paths = (
        compiled_path(root, manifest).with_stem(sha256)
        for sha256 in equivalent_hashes(manifest.network.sha256)
        for root in (state_dir, cache_folder())
    )
    return next((path for path in paths if path.exists()), None)
