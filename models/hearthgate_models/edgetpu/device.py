"""Finds a Coral, and the network compiled for it, without opening either."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from hearthgate_models.earlier_builds import equivalent_hashes
from hearthgate_models.manifest import Manifest
from hearthgate_models.storage import cache_folder

AUTO = "auto"
OFF = "off"
# Without this operator the delegate runs a network on the CPU, and does not say so.
CUSTOM_OPERATOR = b"edgetpu-custom-op"
# The chip holds 8 MB, and streams the rest of a larger network too slowly to be worth it.
MAX_COMPILED_BYTES = 32 * 2**20
NO_LIBRARY = "libedgetpu cannot be loaded"
USB_DEVICES = Path("/sys/bus/usb/devices")
PCI_DEVICES = Path("/sys/bus/pci/devices")
# An M.2 card is listed here only if its owner has built the driver.
DRIVEN_CARDS = Path("/sys/class/apex")
# The stick has one vendor and product ID before its firmware loads, and another after.
USB_IDS = {("1a6e", "089a"), ("18d1", "9302")}
PCI_IDS = {("0x1ac1", "0x089a")}


def parse_device(text: str) -> str:
    """Return the value of `--coral` unchanged, or raise `ValueError` if it is not valid.

    `pci` is taken but not offered, since Hearthgate does not bring the M.2 card's driver.
    """
    if not re.fullmatch(rf"{AUTO}|{OFF}|usb|pci|(usb|pci)?:[0-9]+", text):
        raise ValueError(f"{text!r} is not auto, off, usb, :N or usb:N")
    return text


def usb_sticks() -> list[Path]:
    """Return each stick's folder in sysfs."""
    return list(_devices(USB_DEVICES, ("idVendor", "idProduct"), USB_IDS))


def has_card() -> bool:
    """Return whether there is an M.2 card, with or without its driver."""
    return any(_devices(PCI_DEVICES, ("vendor", "device"), PCI_IDS))


def has_card_driver() -> bool:
    return any(DRIVEN_CARDS.glob("apex_*"))


def is_plugged_in() -> bool:
    """Return whether there is a Coral that libedgetpu could open."""
    return bool(usb_sticks()) or has_card_driver()


def _devices(bus: Path, id_files: tuple[str, str], ids: set[tuple[str, str]]) -> Iterator[Path]:
    for folder in bus.glob("*"):
        with suppress(OSError):  # It is only an interface, or has been unplugged meanwhile.
            if tuple((folder / name).read_text().strip() for name in id_files) in ids:
                yield folder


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
