"""What can be checked of the GitHub workflow away from GitHub. There, it runs actionlint on itself."""

import os
import re
import subprocess
import tomllib

import yaml

from tests.appliance.steps import REPOSITORY
from tests.support.system import needs

WORKFLOW = yaml.safe_load((REPOSITORY / ".github/workflows/ci.yml").read_text())
JOBS = WORKFLOW["jobs"]
STEPS = [step for job in JOBS.values() for step in job["steps"]]
SCRIPTS = sorted(REPOSITORY.glob(".ci/*"))


def test_the_scripts_and_make_targets_that_it_runs_exist():
    commands = "\n".join([*(step.get("run", "") for step in STEPS), *(path.read_text() for path in SCRIPTS)])
    assert sorted({REPOSITORY / name for name in re.findall(r"\.ci/[\w-]+", commands)}) == SCRIPTS
    assert all(os.access(script, os.X_OK) for script in SCRIPTS)
    calls = re.findall(r"(?m)^make .*", commands)
    assert calls
    for call in calls:
        subprocess.run([*call.split(), "--dry-run"], cwd=REPOSITORY, check=True, capture_output=True)


@needs("shellcheck")
def test_its_scripts_pass_shellcheck():
    result = subprocess.run(["shellcheck", "--severity=warning", *SCRIPTS], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, "")


def test_only_publishing_can_write_and_it_waits_for_every_other_job():
    assert WORKFLOW["permissions"] == {"contents": "read"}
    assert [name for name, job in JOBS.items() if "permissions" in job] == ["publish"]
    assert {"publish", JOBS["publish"]["needs"], *JOBS["image"]["needs"]} == set(JOBS)


def test_every_action_is_pinned_to_a_commit():
    assert all(re.search(r"@[0-9a-f]{40}$", step["uses"]) for step in STEPS if "uses" in step)


def test_a_tag_must_be_the_project_s_version():
    version = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["version"]
    check = REPOSITORY / ".ci/check-tag"
    assert subprocess.run([check, f"v{version}"]).returncode == 0
    refusal = subprocess.run([check, f"v{version}1"], capture_output=True, text=True)
    assert refusal.returncode == 1
    assert f"has version {version}." in refusal.stderr
