"""What an owner attaches to a bug report: the hardware, the Coral, timings and self-tests.

It says nothing about the household, because no text is passed through. Every value is a number, a word from
this module or from an enum, or the part of a system's text that a narrow pattern here picks out. An error is
given by its type alone, since its message can hold a path. Neither database is opened, and nor is the Coral:
what is known of the chip comes from sysfs and from the running filter.
"""

import ctypes.util
import mmap
import os
import platform
import re
import subprocess
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from hearthgate.config import usable_cores
from hearthgate.control.client import ProxyControl, dns_status
from hearthgate.control.messages import Check, CheckResult, Topic, fresh_result
from hearthgate_models.bench import time_cpu
from hearthgate_models.cards import NAMES, card
from hearthgate_models.classifier import Assessment, Classifier
from hearthgate_models.edgetpu import compiler, device, isolated
from hearthgate_models.edgetpu.compiled import check_compiled
from hearthgate_models.edgetpu.obstacles import CompileError, emulator
from hearthgate_models.errors import ModelError
from hearthgate_models.library import CHOICE_FILE, current_manifest, current_model

SYSTEM = Path("/sys")
TIMED_RUNS = 5
UNKNOWN = "unknown"

_VERSION = r"\d+(\.\d+){0,2}"
_BOARD = r"Raspberry Pi (Compute Module )?\d+\+?( Model [AB]( Plus)?)?( Lite)?( Rev \d\.\d)?"
# Whoever builds a kernel can put any name after its version, so only Debian's and Raspberry Pi's are taken.
_KERNEL = rf"{_VERSION}([-+.](rpt|rpi|deb|arm64|amd64|v8|16k|generic)?\d*\b)*(?<![-+.])"
_SYSTEMS = r"(debian|raspbian|ubuntu|fedora|arch|alpine)\b"
_PROCESSORS = r"aarch64|arm64|armv\dl|x86_64"
_PACKAGES = ("hearthgate", "ai-edge-litert", "tflite-runtime", "numpy")
# A failure of the Coral is reported as the first of these patterns that its message holds.
_CORAL_FAILURES = (
    device.NO_LIBRARY,
    "missing, busy, or not permitted",
    "another Hearthgate",
    "not compiled",
    "compiled model cannot be loaded",
    "not those of the model in use",
    "wrong answers",
    "stopped answering",
    "crashed",
    "failed to map segment",
    r"compiler ended with status -?\d+",
)

Value = str | int | float
Facts = Iterator[tuple[str, Value]]


def bug_report(state_dir: Path) -> dict[str, dict[str, Value]]:
    """Return the facts by section. A section that fails keeps what it had found, and says so."""
    sections: dict[str, Callable[[Path], Facts]] = {
        "board": _board,
        "software": _software,
        "coral": _coral,
        "services": _services,
        "self-test": _self_test,
        "timings": _timings,
    }
    report: dict[str, dict[str, Value]] = {}
    for title, gather in sections.items():
        facts = report[title] = {}
        try:
            facts.update(gather(state_dir))
        except Exception as error:  # Damage can raise anything, and this is the tool for a damaged box.
            facts["stopped by"] = type(error).__name__
    return report


def _board(_: Path) -> Facts:
    yield "model", _pick(_BOARD, _read("firmware/devicetree/base/model"))
    yield "processor", _pick(_PROCESSORS, platform.machine())
    yield "cores", usable_cores()
    yield "memory, MB", os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE // 2**20
    temperature = _read("class/thermal/thermal_zone0/temp")
    yield "temperature, C", int(temperature) // 1000 if temperature.isdecimal() else UNKNOWN
    alarm = _read("class/hwmon/*/in0_lcrit_alarm")
    yield "low voltage", _yes_or_no(alarm == "1") if alarm else UNKNOWN


def _software(_: Path) -> Facts:
    yield "kernel", _pick(_KERNEL, platform.release())
    yield "page size", mmap.PAGESIZE
    modules = _read("kernel/security/lsm")
    yield "Landlock", _yes_or_no("landlock" in modules) if modules else UNKNOWN
    release = {}
    with suppress(OSError):
        release = platform.freedesktop_os_release()
    yield "system", _pick(_SYSTEMS, release.get("ID", ""))
    yield "system version", _pick(_VERSION, release.get("VERSION_ID", ""))
    yield "Python", _pick(_VERSION, platform.python_version())
    for package in _PACKAGES:
        try:
            yield package, _pick(_VERSION, metadata.version(package))
        except metadata.PackageNotFoundError:
            yield package, "not installed"


def _coral(state_dir: Path) -> Facts:
    sticks = device.usb_sticks()
    yield "USB sticks", len(sticks)
    if sticks:
        yield "USB speed, Mbit/s", _pick(r"\d+", _read("speed", sticks[0]))
        yield "USB vendor", _pick("1a6e|18d1", _read("idVendor", sticks[0]))
    yield "M.2 card", _yes_or_no(device.has_card())
    yield "M.2 driver", _yes_or_no(device.has_card_driver())
    yield "libedgetpu", _libedgetpu()
    try:
        yield "emulator", "installed" if emulator() else "not needed"
    except CompileError:
        yield "emulator", "missing"
    yield "compiler unit", _yes_or_no(isolated.has_unit())
    yield "compiler downloaded", _yes_or_no(compiler.cached_archive() is not None)
    yield "compiled model", _compiled_model(state_dir)


def _services(state_dir: Path) -> Facts:
    dns = dns_status(state_dir)
    proxy = ProxyControl(state_dir).status()
    yield "DNS running", _yes_or_no(dns is not None)
    yield "proxy running", _yes_or_no(proxy is not None)
    for check in Check:
        # Whether anyone has been using the box is the household's business.
        if check is not Check.TRAFFIC:
            result = fresh_result(dns, check) or fresh_result(proxy, check)
            yield f"{check} check", _in_words(result)
    if proxy is None:
        return
    scanner = proxy.scanner
    yield "decoders sandboxed", _yes_or_no(all(each.topic is not Topic.SANDBOX for each in scanner.notices))
    state = scanner.coral_state
    yield "Coral", state.stage
    if state.obstacle:
        yield "Coral's obstacle", state.obstacle
    if state.error:
        matches = (re.search(pattern, state.error) for pattern in _CORAL_FAILURES)
        yield "Coral's error", next((match[0] for match in matches if match), "other")
    if scanner.coral:
        yield "Coral's self-test", "passed"
        yield "Coral's inference, ms", round(scanner.coral.inference_ms, 1)


def _in_words(result: CheckResult | None) -> str:
    """Only the settings show whether a check had a list or a firewall to try, so none is said to pass."""
    if result is None:
        return "not checked"
    return "failed" if result.fault else "found no fault"


def _self_test(state_dir: Path) -> Facts:
    # An owner's model has a name of the owner's choosing.
    yield "model", "the owner's" if (state_dir / CHOICE_FILE).exists() else "default"
    classifier = Classifier(current_model(state_dir))
    for name in NAMES:
        result = classifier.assess(card(name))
        yield f"{name} card's score", round(result.score, 3) if isinstance(result, Assessment) else UNKNOWN


def _timings(state_dir: Path) -> Facts:
    for label, milliseconds in time_cpu(current_model(state_dir), TIMED_RUNS):
        yield f"{label}, ms", round(milliseconds, 1)


def _libedgetpu() -> str:
    if not ctypes.util.find_library("edgetpu"):
        return "not installed"
    query = ["dpkg-query", "--show", "--showformat=${Version}", "libedgetpu1-*"]
    version = ""
    with suppress(OSError):
        version = subprocess.run(query, capture_output=True, text=True).stdout
    return f"version {_pick(rf'{_VERSION}(tf{_VERSION})?', version)}"


def _compiled_model(state_dir: Path) -> str:
    manifest = current_manifest(state_dir)
    path = device.find_compiled(state_dir, manifest)
    if path is None:
        return "none"
    network = manifest.network.read(current_model(state_dir))
    try:
        check_compiled(path.read_bytes(), network)
    except ModelError:
        return "does not fit"
    return "fits"


def _read(pattern: str, folder: Path | None = None) -> str:
    """Return the text of the first file in sysfs that matches, or nothing."""
    for path in (folder or SYSTEM).glob(pattern):
        with suppress(OSError):
            return path.read_text(errors="replace").strip()
    return ""


def _pick(pattern: str, text: str) -> str:
    """Return the start of the text as far as the pattern allows it."""
    found = re.match(pattern, text)
    return found[0] if found else UNKNOWN


def _yes_or_no(is_so: bool) -> str:
    return "yes" if is_so else "no"
