import csv
import json
import re
import subprocess
import sys

import pytest
from click.testing import CliRunner

from hearthgate.cli import main
from hearthgate_models.audit.changes import CHANGES, FAMILIES, PAIRINGS
from hearthgate_models.audit.trials import Scorer, run_trials
from hearthgate_models.cards import card
from hearthgate_models.library import current_model
from tests.models.pictures import clouds, encode
from tests.support.browser import chromium, needs_chromium

MARKUP = "=<b>$x^$</b>"


def run(folder, *words):
    return CliRunner().invoke(main, ["--state-dir", str(folder / "state"), *map(str, words)])


def rows(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))


@pytest.fixture(scope="module")
def audited(tmp_path_factory, default_folder):
    """Test cards stand in for one group's ordinary pictures, which plants a difference."""
    folder = tmp_path_factory.mktemp("audit")
    for name in ("safe", "Explicit"):
        (folder / "photos" / name).mkdir(parents=True)
    labels = ["file,kind,half"]
    for at in range(10):
        (folder / f"photos/safe/{at}.png").write_bytes(encode(clouds(at)))
        (folder / f"photos/Explicit/{at}.png").write_bytes(card("explicit"))
        labels += [f"safe/{at}.png,clouds,{at % 2}", f"Explicit/{at}.png,{MARKUP},{at % 2}"]
    (folder / "photos/notes.txt").write_text("not a picture")
    (folder / "labels.csv").write_text("\n".join(labels))
    inputs = [folder / "photos", "--graded", folder / "photos", "--labels", folder / "labels.csv"]
    changes = ["--only", "jpeg", "--only", "touching-card"]
    result = run(folder, "audit", *inputs, *changes, "--fail-over", 20, "--out", folder / "out")
    return result, folder / "out"


def test_the_gate_names_what_flips(audited):
    result, _ = audited
    assert result.exit_code == 1
    assert "no gutter flips" in result.stderr
    assert "JPEG 85 flips" not in result.stderr
    assert "Skipped notes.txt" in result.stderr


def test_the_files_hold_every_measurement(audited, classifier):
    _, out = audited
    audit = json.loads((out / "audit.json").read_text())
    assert {row["column"] for row in audit["comparisons"] if row["corrected_p_value"] < 0.05} == {"kind"}
    assert audit["accuracy"]["auc"]["value"] == 1
    assert audit["accuracy"]["confusion"]["explicit"]["explicit"] == 10
    assert len(rows(out / "trials.csv")) == 20 * 5
    assert float(rows(out / "pictures.csv")[-1]["score"]) == classifier.assess(encode(clouds(9))).score
    assert f"'{MARKUP}" in {row["group_name"] for row in rows(out / "groups.csv")}


def test_the_summary_gives_false_blocks_by_label_or_else_by_subfolder(audited, tmp_path):
    result, out = audited
    assert re.search(r"Blocked, by kind: .*\n.*\n  clouds \(10\) +0.00% +0.00%", result.stdout)
    unlabelled = run(tmp_path, "audit", out.with_name("photos"), "--only", "mirroring", "--out", tmp_path)
    assert re.search(r"Blocked, by folder: .*\n  Explicit \(10\)( +100.00%){3}\n", unlabelled.stdout)


@needs_chromium
def test_the_page_stands_alone_and_shows_labels_as_text(audited, tmp_path):
    with chromium(tmp_path) as browser:
        page = browser.new_page()
        page.set_content((audited[1] / "report.html").read_text(encoding="utf-8"))
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        assert len(widths) >= 3
        assert all(widths)
        assert MARKUP in page.inner_text("main")


def test_trials_are_seeded_and_padding_costs_no_inference(default_folder):
    scorer = Scorer(default_folder)
    photo = clouds(1, (300, 224))
    partner = ("other", clouds(2))
    assert all(trial.after == trial.before for trial in run_trials(scorer, photo, None, ["padding"], (0, 0)))
    assert scorer.inferences == 1
    trials = list(run_trials(scorer, photo, partner, FAMILIES, (0, 0)))
    assert len(trials) == len(CHANGES) + len(PAIRINGS)
    assert set(run_trials(scorer, photo, partner, ["noise", "gutter-photo"], (0, 0))) < set(trials)
    assert set(run_trials(scorer, photo, partner, ["noise"], (1, 0))).isdisjoint(trials)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "holds no picture"),
        (["--only", "blur"], "choose from padding"),
        (["--graded", "."], "named safe"),
    ],
)
def test_mistakes_are_named(tmp_path, monkeypatch, default_folder, options, cause):
    monkeypatch.chdir(tmp_path)
    result = run(tmp_path, "audit", ".", *options)
    assert result.exit_code == 1
    assert cause in result.stderr


def test_without_the_extra_only_the_quick_audit_runs(tmp_path, default_folder):
    script = (
        "import sys; sys.modules['scipy'] = sys.modules['matplotlib'] = None; import hearthgate.cli as cli"
    )
    command = [sys.executable, "-c", f"{script}; cli.main()", "--state-dir", tmp_path]
    assert "padding 0%" in subprocess.check_output([*command, "model", "use", default_folder], text=True)
    refusal = subprocess.run([*command, "audit", tmp_path], capture_output=True, text=True).stderr
    assert f"{sys.executable} -m pip install matplotlib scipy" in refusal


def test_a_model_that_blocks_everything_needs_force(tmp_path, edited_model, default_folder):
    thresholds = {"trusted": 3e-12, "neutral": 2e-12, "untrusted": 1e-12}
    folder = edited_model(thresholds=thresholds, raw_thresholds_by_size=None, second_opinion=None)
    assert "blocks every harmless pattern" in run(tmp_path, "model", "use", folder).stderr
    assert current_model(tmp_path / "state") == default_folder
    assert run(tmp_path, "model", "use", folder, "--force").exit_code == 0
    assert current_model(tmp_path / "state") != default_folder
