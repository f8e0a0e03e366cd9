"""The machine that a run's figures are from."""

import os
import platform
import ssl
import subprocess

# These decide most of what an inference and TLS cost, on x86-64 and on ARM.
INSTRUCTIONS = {"int8": {"avx512_vnni", "avx_vnni", "asimddp"}, "AES": {"aes"}}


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
