import asyncio
import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from hearthgate.control.client import ProxyControl
from hearthgate.scan import current, process
from hearthgate.scan.coral import supervisor as coral_module
from hearthgate.scan.coral.compilation import Compilation
from hearthgate.scan.coral.supervisor import Coral
from hearthgate.scan.current import CurrentScanner
from hearthgate.scan.scanner import digest_of
from hearthgate_models.edgetpu import device
from hearthgate_models.library import use_model
from hearthgate_models.manifest import load_manifest
from tests.scan.coral.stand_ins import add_device, plug_in
from tests.support.box import Box, eventually, invoke
from tests.support.client import Client, is_placeholder
from tests.support.pictures import CARD, PHOTO, fresh
from tests.support.system import needs

pytestmark = needs("cc")


async def until(check):
    async with asyncio.timeout(30):
        while not check():
            await asyncio.sleep(0.02)


def problems(status):
    return " ".join(notice.problem for notice in status.notices)


async def scan(scanners, picture):
    return await scanners.scanner.scan(picture, await digest_of(picture))


async def failure_of(coral):
    task = asyncio.create_task(coral.run(lambda: None))
    await until(lambda: coral.is_working or coral.state.stage == "failed")
    working, notice = coral.is_working, coral.notice
    task.cancel()
    await asyncio.wait([task])
    assert not working
    return notice.problem


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("no-library", "software that drives it is not installed"),
        ("no-device", "could not connect to it."),
        ("failing-prepare", "cannot be loaded"),
        ("segfault", "crashed"),
        ("abort", "crashed"),
        ("hang", "stopped answering"),
        ("wrong", "wrong answers"),
        ("uncompiled", "not compiled"),
    ],
)
async def test_a_coral_that_cannot_start_is_reported(stand_in, model, tmp_path, monkeypatch, fault, cause):
    stand_in.install_compiled(tmp_path, *([b""] if fault == "uncompiled" else []))
    stand_in.set_mode(fault)
    if fault == "no-library":  # an unloadable file, so that a real library is never reached
        (tmp_path / "libedgetpu.so.1").touch()
        monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    if fault == "hang":
        monkeypatch.setattr(process, "START_SECONDS", 1.5)
    if fault == "wrong":
        (tmp_path / "EdgeTpuBackend.constant").touch()
    assert cause in await failure_of(Coral(tmp_path, model, "usb", Compilation(tmp_path)))


def test_the_proxy_filters_through_every_failure_of_a_working_coral(
    stand_in, origin, internet_root, tmp_path
):
    state = tmp_path / "state"
    stand_in.install_compiled(state)
    with Box(
        state, "--only", "proxy", "--coral", "usb:1", "--workers", 2, "--upstream-ca", internet_root
    ) as box:
        client = Client(box)

        def status():
            return ProxyControl(state).status().scanner

        def browse():
            pictures = [fresh(picture) for picture in (CARD, PHOTO) * 3]
            with ThreadPoolExecutor(3) as pool:
                replies = pool.map(client.get, [origin.serve(picture) for picture in pictures])
            for picture, reply in zip(pictures, replies, strict=True):
                assert is_placeholder(reply) if picture.startswith(CARD) else reply.body == picture

        eventually(lambda: status().backend == "Edge TPU", 30)
        browse()
        assert status().coral.inferences >= 6
        assert "Coral" not in problems(status())

        (tmp_path / "card.png").write_bytes(CARD)
        assert "explicit" in box.run("scan", tmp_path / "card.png")
        assert "Edge TPU  inference" in box.run("model", "bench", "--runs", 1)
        assert "model check failed" not in invoke(state, "doctor").output
        assert stand_in.opened == ["device=usb:1"]

        (fault := tmp_path / "EdgeTpuBackend.abort").touch()
        browse()
        report = json.loads(invoke(state, "status", "--json").stdout)
        assert report["backend"] == "CPU"
        assert any(each["topic"] == "coral" and each["is_fault"] for each in report["notices"])

        fault.unlink()
        eventually(lambda: status().backend == "Edge TPU", 30)
        box.subprocesses("hearthgate.scan.coral.main")[0].suspend()
        browse()
        assert status().backend == "CPU"
        assert "stopped answering" in problems(status())


@pytest.mark.parametrize("fault", ["zeros", "constant"])
async def test_a_coral_that_goes_wrong_is_dropped_with_its_scores(stand_in, tmp_path, monkeypatch, fault):
    # Zeros are caught as they arrive; a plausible constant, with no traffic, by the periodic check.
    monkeypatch.setattr(coral_module, "CHECK_SECONDS", 0.2 if fault == "constant" else 600)
    stand_in.install_compiled(tmp_path)
    async with CurrentScanner(tmp_path, 1, "usb") as scanners:
        await until(lambda: scanners.status().backend == "Edge TPU")
        on_chip = await scan(scanners, PHOTO)
        (tmp_path / f"EdgeTpuBackend.{fault}").touch()
        if fault == "constant":
            await until(lambda: scanners.status().backend == "CPU")
        assert (await scan(scanners, CARD)).grade == "explicit"
        await until(lambda: "wrong answers" in problems(scanners.status()))
        on_cpu = await scan(scanners, PHOTO)
        assert on_cpu == on_chip and on_cpu is not on_chip


async def test_a_coral_is_picked_up_unasked_held_alone_and_follows_the_model(
    stand_in, model, tmp_path, monkeypatch
):
    monkeypatch.setattr(coral_module, "LOOK_SECONDS", 0.02)
    monkeypatch.setattr(device, "USB_DEVICES", tmp_path / "usb")
    monkeypatch.setattr(device, "PCI_DEVICES", tmp_path / "pci")
    monkeypatch.setattr(device, "cache_folder", lambda: tmp_path / "cache")
    async with CurrentScanner(tmp_path, 1) as scanners:
        assert scanners.status().backend == "CPU"
        plug_in(tmp_path / "usb")
        await until(lambda: "not been prepared" in problems(scanners.status()))
        stand_in.install_compiled(tmp_path)
        await until(lambda: scanners.status().backend == "Edge TPU")

        assert "another Hearthgate" in await failure_of(Coral(tmp_path, model, "usb", Compilation(tmp_path)))
        await Coral(tmp_path, model, "off", Compilation(tmp_path)).run(lambda: None)
        assert stand_in.opened == ["device=any"]

        use_model(tmp_path, model, load_manifest(model).amended(name="recalibrated"))
        await scanners.follow_model()
        await until(lambda: scanners.status().backend == "Edge TPU")
        assert len(stand_in.opened) == 2
    assert not [
        each for each in psutil.Process().children() if "hearthgate.scan.coral.main" in each.cmdline()
    ]


@pytest.fixture
def buses(tmp_path, monkeypatch):
    monkeypatch.setattr(coral_module, "LOOK_SECONDS", 0.02)
    for name, folder in (("USB_DEVICES", "usb"), ("PCI_DEVICES", "pci"), ("DRIVEN_CARDS", "apex")):
        monkeypatch.setattr(device, name, tmp_path / folder)


async def test_a_stick_that_is_pulled_out_is_said_to_be_unplugged(stand_in, model, tmp_path, buses):
    stand_in.install_compiled(tmp_path)
    plug_in(tmp_path / "usb")
    coral = Coral(tmp_path, model, "auto", Compilation(tmp_path))
    task = asyncio.create_task(coral.run(lambda: None))
    await until(lambda: coral.is_working)
    shutil.rmtree(tmp_path / "usb")
    (owner,) = [
        each for each in psutil.Process().children() if "hearthgate.scan.coral.main" in each.cmdline()
    ]
    owner.kill()
    await until(lambda: not coral.is_working)
    assert coral.notice.problem == "The Coral has been unplugged."
    plug_in(tmp_path / "usb")
    await until(lambda: coral.is_working)
    task.cancel()
    await asyncio.wait([task])


async def test_a_card_that_fails_is_not_told_to_check_its_cable(stand_in, model, tmp_path, buses):
    stand_in.install_compiled(tmp_path)
    stand_in.set_mode("no-device")
    add_device(tmp_path / "pci/0000:01:00.0", vendor="0x1ac1", device="0x089a")
    (tmp_path / "apex/apex_0").mkdir(parents=True)
    coral = Coral(tmp_path, model, "auto", Compilation(tmp_path))
    await failure_of(coral)
    assert "slot" in coral.notice.advice and "cable" not in coral.notice.advice
    assert "this user" not in coral.notice.advice and "this user" in coral.notice.fix


async def test_a_cpu_worker_that_turns_constant_is_replaced_whatever_the_model(
    stand_in, model, tmp_path, monkeypatch
):
    monkeypatch.setattr(current, "CHECK_WORKERS_SECONDS", 0.1)
    manifest = load_manifest(model)
    reversed_classes = manifest.amended(classes=manifest.document["classes"][::-1])
    use_model(tmp_path, shutil.copytree(model, tmp_path / "own"), reversed_classes)
    async with CurrentScanner(tmp_path, 1, "off") as scanners:
        before = await scan(scanners, CARD)
        assert "scanner" not in problems(scanners.status())
        (fault := tmp_path / "CpuBackend.constant").touch()
        await until(lambda: "wrong answers" in problems(scanners.status()))
        fault.unlink()
        after = await scan(scanners, CARD)
        assert after == before and after is not before


async def test_a_model_that_is_constant_from_the_start_is_reported(stand_in, tmp_path):
    (tmp_path / "CpuBackend.constant").touch()
    async with CurrentScanner(tmp_path, 1, "off") as scanners:
        await scan(scanners, CARD)
        assert "one answer for every test card" in problems(scanners.status())


def test_a_misspelt_device_is_refused(tmp_path):
    result = invoke(tmp_path, "serve", "--coral", "usb0")
    assert result.exit_code == 2 and "usb:N" in result.output


@pytest.mark.parametrize("name", ["pci", "pci:1"])
def test_a_card_can_still_be_named(name):
    assert device.parse_device(name) == name
