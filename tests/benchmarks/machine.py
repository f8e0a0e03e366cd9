"""The machine that a run's figures are from, and what it can run."""

import os
import platform
import shutil
import ssl
import subprocess

# These decide most of what an inference and TLS cost, on x86-64 and on ARM.
INSTRUCTIONS = {"int8": {"avx512_vnni", "avx_vnni", "asimddp"}, "AES": {"aes"}}
# What some parts need, besides the nginx and Chromium that most do.
PROGRAMS = {
    "traffic": ["squid"],
    "origins": ["h2load"],
    "interfaces": ["curl", "ip", "nft"],
    "names": ["dnsmasq", "dnsperf"],
}


def describe_machine():
    report = subprocess.check_output(["lscpu"], text=True, env=os.environ | {"LC_ALL": "C"})
    lines = (line.partition(":") for line in report.splitlines())
    facts = {name.strip(): value.strip() for name, _, value in lines}
    flags = set(facts.get("Flags", "").split())
    # A virtual machine's processor often has a name as vague as "AMD EPYC".
    kind = [f"{name.lower()} {facts[name]}" for name in ("CPU family", "Model") if name in facts]
    traits = [
        *kind,
        f"{len(os.sched_getaffinity(0))} cores",
        *(
            f"{'with' if flags & wanted else 'no'} {name} instructions"
            for name, wanted in INSTRUCTIONS.items()
        ),
    ]
    processor = facts.get("Model name", platform.machine())
    return f"{processor} ({', '.join(traits)}); Python {platform.python_version()}; {ssl.OPENSSL_VERSION}"


def lacking(part):
    """Return what a part of the benchmarks needs, and this run does not have."""
    missing = [program for program in PROGRAMS.get(part, ()) if not shutil.which(program)]
    if part == "interfaces" and os.geteuid():
        missing.append("root")
    return missing
