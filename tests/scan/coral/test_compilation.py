"""From a stick on the bus to a Coral at work, with the stand-in compiler under the real qemu-user."""

import json
import os
import subprocess
from types import SimpleNamespace

import psutil
import pytest
from playwright.sync_api import expect

from hearthgate.control.client import ProxyControl
from hearthgate.control.messages import CoralStage, CoralState
from hearthgate.scan.coral import compilation as compilation_module
from hearthgate.scan.coral.compilation import Compilation
from hearthgate.scan.coral.wording import coral_notice
from hearthgate_models.edgetpu import compiler, obstacles
from hearthgate_models.edgetpu.device import find_compiled
from hearthgate_models.edgetpu.obstacles import CompileError, Obstacle
from hearthgate_models.manifest import load_manifest
from tests.scan.coral.stand_ins import (
    X86_CC,
    add_device,
    compiled_file,
    compiler_archive,
    network_of,
    plug_in,
    reach_of,
)
from tests.scan.coral.test_supervisor import until
from tests.support import box as box_module
from tests.support.admin import Visitor, set_password, words_of
from tests.support.box import HEARTHGATE, eventually, invoke
from tests.support.browser import chromium, needs_chromium
from tests.support.client import Client, is_placeholder
from tests.support.pictures import CARD, fresh
from tests.support.system import needs

pytestmark = needs("cc", X86_CC, "qemu-x86_64", "systemd-socket-activate")


def reaches(box, stage):
    def is_there():
        proxy = ProxyControl(box.state).status()
        return proxy and proxy.scanner.coral_state.stage is stage

    eventually(is_there, 60)


def emulators(unit):
    try:
        return [each for each in psutil.Process(unit.pid).children(True) if each.name() == "qemu-x86_64"]
    except psutil.NoSuchProcess:
        return []


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


async def outcome(compilation, model):
    await compilation.want(model, "a network")
    await until(lambda: compilation.state.stage in (CoralStage.NOT_COMPILED, CoralStage.STARTING))
    return compilation.state


def upload(parent, content):
    csrf = f'--edge\r\nContent-Disposition: form-data; name="csrf"\r\n\r\n{parent.csrf}\r\n'
    file = '--edge\r\nContent-Disposition: form-data; name="compiled"; filename="a.tflite"\r\n\r\n'
    body = (csrf + file).encode() + content + b"\r\n--edge--\r\n"
    return parent.request(
        "POST", "/coral/upload", body, {"Content-Type": "multipart/form-data; boundary=edge"}
    )


def test_plugging_the_stick_in_is_enough(pi, stand_in, new_box, origin, model, monkeypatch):
    online = tuple(option for option in box_module.FREE_PORTS if option != "--offline")
    monkeypatch.setattr(box_module, "FREE_PORTS", online)
    finish = pi.folder / "finish"
    pi.offer(finish, status=503)
    pi.start_unit()
    # Without the DNS part, the box downloads no list.
    with new_box("--only", "proxy", "--only", "admin") as box:
        set_password(box)
        parent = Visitor(box).sign_in()
        assert "No Coral is plugged in" in parent.words("/coral")
        assert not pi.mirror.seen

        plug_in(pi.folder / "usb")
        reaches(box, CoralStage.NOT_COMPILED)
        for words in (parent.words("/"), parent.words("/coral"), box.run("status")):
            assert "could not be downloaded" in words and "tries again in 1 minute" in words
        assert "503" not in parent.words("/") and "503" in invoke(box.state, "doctor").output

        pi.offer(finish)
        assert parent.post("/coral/retry").status == 303
        reaches(box, CoralStage.COMPILING)
        eventually(lambda: emulators(pi.unit), 30)
        assert "Step 3 of 4" in parent.words("/coral") and "preparing the model" in box.run("status")
        assert is_placeholder(Client(box).get(origin.serve(fresh(CARD))))
        assert box.json("status")["backend"] == "CPU"

        finish.touch()
        reaches(box, CoralStage.WORKING)
        assert "is checking pictures" in parent.words("/coral")
        assert is_placeholder(Client(box).get(origin.serve(fresh(CARD))))
        assert ProxyControl(box.state).status().scanner.coral.inferences
        compiled = find_compiled(box.state, load_manifest(model)).read_bytes()
        assert reach_of(compiled)["option"] == "--timeout_sec"

        report = json.loads(
            subprocess.check_output([HEARTHGATE, "--state-dir", box.state, "doctor", "--report", "--json"])
        )
        assert report["services"]["Coral's self-test"] == "passed"
        assert report["coral"]["compiled model"] == "fits"
        assert stand_in.opened == ["device=any"]


def test_an_offline_box_explains_a_card_and_takes_an_upload(pi, stand_in, new_box, model):
    pi.start_unit()
    add_device(pi.folder / "pci/0000:01:00.0", vendor="0x1ac1", device="0x089a")
    with new_box("--only", "proxy", "--only", "admin") as box:
        set_password(box)
        parent = Visitor(box).sign_in()
        reaches(box, CoralStage.NO_DRIVER)
        assert "its driver is missing" in parent.words("/") and "gasket" in box.run("status")

        (pi.folder / "apex/apex_0").mkdir(parents=True)
        reaches(box, CoralStage.NOT_COMPILED)
        assert "set to download nothing" in parent.words("/coral")
        assert not pi.mirror.seen

        network = network_of(model)
        assert "has not been compiled" in words_of(upload(parent, network).text)
        assert upload(Visitor(box), compiled_file(network)).status != 200
        assert not find_compiled(box.state, load_manifest(model))
        stand_in.set_mode("no-device")
        assert upload(parent, compiled_file(network)).status == 303
        reaches(box, CoralStage.FAILED)
        assert "Remove it" in parent.words("/coral")
        parent.post("/coral/remove")
        reaches(box, CoralStage.NOT_COMPILED)

        stand_in.set_mode("working")
        upload(parent, compiled_file(network))
        reaches(box, CoralStage.WORKING)


@needs_chromium
def test_the_page_notices_a_stick_but_leaves_an_opened_section_open(pi, new_box, tmp_path):
    with new_box("--only", "proxy", "--only", "admin") as box, chromium(tmp_path, [box.ca_file]) as browser:
        set_password(box)
        name, _, value = Visitor(box).sign_in().cookie.partition("=")
        site = f"https://localhost:{box.ports['admin']}"
        page = browser.new_page(viewport={"width": 360, "height": 640})
        page.context.add_cookies([{"name": name, "value": value, "url": site}])
        page.goto(f"{site}/coral")
        summary = page.get_by_text("Upload one that was prepared elsewhere")
        summary.click()
        plug_in(pi.folder / "usb")
        reaches(box, CoralStage.NOT_COMPILED)
        # The second look shows that the first has been acted on.
        for _ in range(2):
            page.wait_for_event("response", lambda response: response.url.endswith("/coral"))
        expect(page.get_by_text("hearthgate model compile")).to_be_visible()
        summary.click()
        expect(page.get_by_text("The Coral is not in use")).to_be_visible(timeout=30_000)


async def test_a_job_is_ended_and_begun_again_when_the_network_changes(pi, model, tmp_path):
    pi.offer(tmp_path / "never")
    pi.start_unit()
    compilation = Compilation(tmp_path)
    await compilation.want(model, "the first")
    await until(lambda: len(emulators(pi.unit)) == 2)
    first = emulators(pi.unit)
    await compilation.want(model, "the first")
    assert compilation.state.stage is CoralStage.COMPILING

    await compilation.want(model, "the second")
    await until(lambda: all(map(has_ended, first)) and len(emulators(pi.unit)) == 2)
    second = emulators(pi.unit)
    await compilation.stop()
    await until(lambda: all(map(has_ended, second)))
    assert len(pi.mirror.seen) == 1


@pytest.mark.parametrize(
    ("mode", "obstacle"), [("unmapped", Obstacle.UNSUITABLE), ("killed", Obstacle.NO_MEMORY)]
)
async def test_a_compilers_failure_comes_back_from_the_unit(pi, model, tmp_path, mode, obstacle):
    pi.offer(mode)
    pi.start_unit()
    state = await outcome(Compilation(tmp_path), model)
    assert state.obstacle is obstacle
    assert (state.seconds is None) == (obstacle is Obstacle.UNSUITABLE)
    assert not find_compiled(tmp_path, load_manifest(model))


async def test_nothing_is_downloaded_without_the_unit_or_the_runtime(pi, model, tmp_path, monkeypatch):
    assert (await outcome(Compilation(tmp_path), model)).obstacle is Obstacle.NO_UNIT
    (tmp_path / "libedgetpu.so.1").touch()
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    state = await outcome(Compilation(tmp_path), model)
    assert "software that drives it is not installed" in coral_notice(state).problem
    assert not pi.mirror.seen


async def test_the_wait_grows_after_each_failure_until_a_parent_tries_again(tmp_path, monkeypatch):
    clock = SimpleNamespace(now=1000.0)
    monkeypatch.setattr(compilation_module, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(compilation_module, "sys", SimpleNamespace(executable="false"))
    compilation = Compilation(tmp_path)
    waits = []
    for _ in range(8):
        waits.append((await outcome(compilation, tmp_path)).seconds)
        clock.now += waits[-1] - 1
        assert (await outcome(compilation, tmp_path)).seconds == 1
        clock.now += 1
    assert waits == [60, 240, 960, 3840, 15360, 61440, 86400, 86400]
    await outcome(compilation, tmp_path)
    compilation.forget_failures()
    assert (await outcome(compilation, tmp_path)).seconds == 60


def test_a_compiler_that_takes_too_long_is_ended(stand_in_compiler, model, tmp_path, monkeypatch):
    monkeypatch.setattr(compiler, "COMPILE_SECONDS", 0.2)
    archive, _ = compiler_archive(stand_in_compiler, tmp_path / "never")
    with pytest.raises(CompileError) as failure:
        compiler.compile_with_archive(archive, network_of(model))
    assert failure.value.obstacle is Obstacle.TOO_SLOW


@pytest.mark.parametrize("machine", sorted({os.uname().machine, "aarch64"}))
def test_the_command_checks_the_compiler_fetches_it_once_and_runs_it(pi, model, monkeypatch, machine):
    offered = json.loads((pi.folder / "machine.json").read_text())
    monkeypatch.setattr(obstacles.platform, "machine", lambda: machine)
    monkeypatch.setattr(compiler, "cache_folder", lambda: pi.folder / "cache")
    monkeypatch.setattr(compiler, "ARCHIVE_URL", offered["url"])
    assert "not the pinned compiler" in invoke(pi.folder, "model", "compile").output
    monkeypatch.setattr(compiler, "ARCHIVE_SHA256", offered["sha256"])
    for _ in range(2):
        result = invoke(pi.folder, "model", "compile")
        compiled = find_compiled(pi.folder, load_manifest(model))
        assert result.stdout == f"{compiled}\n"
    assert reach_of(compiled.read_bytes())["option"] == ("-s" if machine == "x86_64" else "--timeout_sec")
    assert len(pi.mirror.seen) == 2
    compiler.archive_path().write_bytes(b"damaged")
    assert invoke(pi.folder, "model", "compile").exit_code == 0


@pytest.mark.parametrize(
    ("system", "machine", "words"),
    [
        ("Darwin", "x86_64", "a Linux program, and this is macOS"),
        ("Windows", "AMD64", "a Linux program, and this is Windows"),
        ("Linux", "aarch64", "Install qemu-user"),
    ],
)
def test_the_command_says_why_a_system_cannot_compile(tmp_path, monkeypatch, system, machine, words):
    monkeypatch.setattr(
        obstacles, "platform", SimpleNamespace(system=lambda: system, machine=lambda: machine)
    )
    monkeypatch.setenv("PATH", str(tmp_path))
    result = invoke(tmp_path, "model", "compile")
    assert result.exit_code == 1 and words in result.output


@pytest.mark.parametrize("obstacle", Obstacle)
def test_a_parent_is_told_of_every_obstacle_without_commands_or_raw_errors(obstacle):
    notice = coral_notice(CoralState(CoralStage.NOT_COMPILED, obstacle, "raw. `error`\x1b[2J", 7200))
    assert "Pictures are still checked" in notice.advice
    assert not {"`", "raw", "hearthgate"} & set(f"{notice.problem} {notice.advice}".replace(".", " ").split())
    assert ("tries again in 2 hours" in notice.advice) == notice.is_fault
    assert notice.fix.isprintable()
