"""Real Chromium, trusting the box's certificate authority as a person would install it."""

import os
import shlex
import shutil
import subprocess
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support.system import needs

needs_chromium = needs("chromium", "certutil")

QUIET = ("--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync")
# The browser's own errands fail on the spot, and never reach the proxy or the network.
ERRANDS = "*.google.com;*.googleapis.com;*.gstatic.com;*.gvt1.com"


def chromium_flags(proxy_port=None, proxy_host="127.0.0.1", errands=ERRANDS, uses_dns=False):
    test_sites = "" if uses_dns else "MAP *.test 127.0.0.1, MAP *.test. 127.0.0.1, "
    flags = [*QUIET, f"--host-resolver-rules={test_sites}MAP *.com ~NOTFOUND"]
    if proxy_port:
        flags += [
            f"--proxy-server=http://{proxy_host}:{proxy_port}",
            f"--proxy-bypass-list=<-loopback>;{errands}",
        ]
    return flags


def trust_in_chromium(home, roots):
    """The environment in which Chromium trusts these roots."""
    store = home / ".pki" / "nssdb"
    store.mkdir(parents=True)
    certutil = ["certutil", "-d", f"sql:{store}"]
    subprocess.run([*certutil, "-N", "--empty-password"], check=True)
    for number, root in enumerate(roots):
        subprocess.run([*certutil, "-A", "-t", "C,,", "-n", f"root {number}", "-i", root], check=True)
    return os.environ | {"HOME": str(home)}


@contextmanager
def chromium(home, roots=(), proxy_port=None, proxy_host="127.0.0.1", host=None, errands=ERRANDS, log=None):
    """With a `host`, the browser runs in that network namespace. With no proxy too, it uses the DNS there.

    It writes what it does on the network to `log`.
    """
    flags = chromium_flags(proxy_port, proxy_host, errands, uses_dns=bool(host and not proxy_port))
    executable = shutil.which("chromium")
    if host:
        wrapper = home / "chromium"
        wrapper.write_text(f'#!/bin/sh\nexec {shlex.join([*host.prefix, executable])} "$@"\n')
        wrapper.chmod(0o755)
        executable = wrapper
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=executable,
            args=[*flags, f"--log-net-log={log}"] if log else flags,
            env=trust_in_chromium(home, roots),
        )
        try:
            yield browser
        finally:
            browser.close()
