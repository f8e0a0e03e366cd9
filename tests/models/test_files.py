import os
import stat

import pytest

from hearthgate_models.files import atomic_write


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.mark.parametrize(("private", "modes"), [(True, (0o700, 0o600)), (False, (0o755, 0o644))])
def test_only_the_owner_reads_a_private_file(private, modes, tmp_path):
    path = tmp_path / "new" / "file"
    atomic_write(path, b"text", private=private)
    assert (mode_of(path.parent), mode_of(path)) == modes


@pytest.mark.parametrize(("overwrite", "kept"), [(True, b"second"), (False, b"first")])
def test_a_second_write_replaces_the_first_unless_told_not_to(overwrite, kept, tmp_path):
    atomic_write(tmp_path / "file", b"first", overwrite=overwrite)
    atomic_write(tmp_path / "file", b"second", overwrite=overwrite)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"file": kept}


def test_a_failed_write_leaves_the_old_file_and_no_draft(tmp_path):
    atomic_write(tmp_path / "file", b"old")
    with pytest.raises(TypeError):
        atomic_write(tmp_path / "file", "not bytes")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"file": b"old"}
