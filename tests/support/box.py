"""A real `hearthgate serve` process, and the command line beside it."""

import json
import re
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from click.testing import CliRunner

from hearthgate.ca import CertificateAuthority
from hearthgate.cli import main
from hearthgate_models.library import use_model
from hearthgate_models.manifest import load_manifest

HEARTHGATE = str(Path(sys.executable).with_name("hearthgate"))
FREE_PORTS = ("--offline", "--proxy-port", "0", "--dns-port", "0", "--admin-port", "0")
# The services promise to pick up a change within a second; they poll four times in it.
SETTLE_SECONDS = 0.4


def eventually(check, seconds=10, pause=0.05):
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(pause)
    return result


def invoke(state, *arguments, **options):
    return CliRunner().invoke(main, ["--state-dir", str(state), *map(str, arguments)], **options)


def _command_line(process):
    try:
        return process.cmdline()
    except psutil.NoSuchProcess:
        return []


class Box:
    def __init__(self, state, *options, prefix=(), executable=HEARTHGATE, env=None):
        self.state = state
        if "--upstream-dns" not in options:  # never the machine's own resolver
            options = ("--upstream-dns", "tcp://127.0.0.1:1", *options)
        self._command = [
            *prefix,
            executable,
            "--state-dir",
            str(state),
            "serve",
            *FREE_PORTS,
            *map(str, options),
        ]
        self._env = env
        self.stderr = state.with_name(f"{state.name}.stderr")
        self.ca_file = state.with_name(f"{state.name}.crt")
        self.start()

    def start(self):
        with self.stderr.open("a") as stderr:
            self.process = subprocess.Popen(
                self._command, stdout=subprocess.PIPE, stderr=stderr, text=True, env=self._env
            )
        self.banner = ""
        while not self.banner.endswith("ready.\n"):
            line = self.process.stdout.readline()
            assert line, self.stderr.read_text()
            self.banner += line
        self.ports = {part: int(port) for part, port in re.findall(r"^(\w+): \S+:(\d+)$", self.banner, re.M)}
        self.port = self.ports.get("proxy")
        self.ca_file.write_bytes(CertificateAuthority(self.state).pem)

    def stop(self, kill=False):
        self.process.kill() if kill else self.process.terminate()
        self.process.wait(10)
        self.process.stdout.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
        assert "Traceback" not in self.stderr.read_text(), self.stderr.read_text()

    def run(self, *arguments):
        result = invoke(self.state, *arguments)
        assert result.exit_code == 0, result.output or result.exception
        return result.stdout

    def change(self, *arguments):
        output = self.run(*arguments)
        time.sleep(SETTLE_SECONDS)
        return output

    def json(self, *arguments):
        return json.loads(self.run(*arguments, "--json"))

    def device(self, address):
        return next(each for each in self.json("device", "list") if address in each["addresses"])

    def logged(self, address, **wanted):
        """Wait for a line of the device's activity whose fields contain the given texts."""

        def find():
            lines = self.json("log", "--device", address, "-n", 5000)
            return [line for line in lines if all(text in line[key] for key, text in wanted.items())]

        return eventually(find)[-1]

    def switch_model(self, folder):
        """Return once the running proxy scans with this model."""
        before = set(self.workers())
        use_model(self.state, folder, load_manifest(folder))
        eventually(lambda: before.isdisjoint(self.workers()), 60)

    def subprocesses(self, module=None):
        children = psutil.Process(self.process.pid).children()
        return [child for child in children if module is None or module in _command_line(child)]

    def wait_for_second_opinion(self):
        """Return its process once that has loaded, which is when it lowers its priority."""
        module = "hearthgate.scan.sandboxed.second_opinion"
        own_priority = psutil.Process(self.process.pid).nice()
        return eventually(
            lambda: [child for child in self.subprocesses(module) if child.nice() > own_priority], 30
        )[0]

    def workers(self):
        return self.subprocesses("hearthgate.scan.sandboxed.main")

    def tunnel_pipes(self):
        links = []
        for descriptor in Path("/proc", str(self.process.pid), "fd").iterdir():
            with suppress(FileNotFoundError):
                links.append(descriptor.readlink().name)
        # The proxy holds both ends of a tunnel's pipe, but only one end of a worker's.
        return {link for link in links if link.startswith("pipe:") and links.count(link) == 2}

    def peak_bytes(self):
        """The most resident memory that the main process has had since `reset_peak`."""
        status = Path("/proc", str(self.process.pid), "status").read_text()
        return 1024 * int(re.search(r"VmHWM:\s*(\d+)", status)[1])

    def reset_peak(self):
        Path("/proc", str(self.process.pid), "clear_refs").write_text("5")

    @contextmanager
    def growing_by_at_most(self, size):
        """Fails if the resident memory of the main process peaks further than this above where it began."""
        self.reset_peak()
        before = self.peak_bytes()
        yield
        assert self.peak_bytes() - before <= size
