from pathlib import Path

import pytest

from hearthgate_models.audit.labels import read_labels
from hearthgate_models.errors import ModelError

ONE = Path("/faces/val/1.jpg")
TWO = Path("/faces/val/2.jpg")
OTHER_TWO = Path("/faces/train/2.jpg")
PHOTOS = [ONE, TWO, OTHER_TWO]
PLAIN = "file,age,kind\nval/1.jpg,3-9,Café\nval/2.jpg,10-19,NA\n"


@pytest.fixture
def read(tmp_path):
    def read(content, *encoding):
        (tmp_path / "labels.csv").write_bytes(content)
        return read_labels(tmp_path / "labels.csv", PHOTOS, *encoding)

    return read


@pytest.mark.parametrize(
    "content",
    [
        PLAIN.encode(),
        PLAIN.replace("\n", "\r").encode("utf-8-sig"),
        PLAIN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        f"sep=;\nMy labels;;\n\n{PLAIN.replace(',', ';')};;\n".encode(),
        PLAIN.replace(",", " , ").replace("file", '"File"').replace("/", "\\").replace('" ', '"').encode(),
        PLAIN.replace("val/1", "1").encode(),
    ],
)
def test_the_forms_in_which_spreadsheets_save(read, content):
    labels = {"age": {ONE: "3-9", TWO: "10-19"}, "kind": {ONE: "Café", TWO: "NA"}}
    assert read(content) == (labels, ["Files without labels: 1"])


def test_a_legacy_encoding_is_asked_for(read):
    with pytest.raises(ModelError, match="--encoding windows-1252"):
        read(PLAIN.encode("cp1252"))
    assert read(PLAIN.encode("cp1252"), "windows-1252") == read(PLAIN.encode())


def test_spellings_merge_and_stray_rows_are_reported(read):
    labels, warnings = read(f"{PLAIN}train/2.jpg,,CAFÉ\n9.jpg,3-9,x\n".encode())
    assert labels["kind"][OTHER_TWO] == "Café"
    assert warnings == ["Rows that name no picture: 1, from line 5, '9.jpg'"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name,age\n1.jpg,3", "no header"),
        ("file,age\n2.jpg,3", "line 2: '2.jpg' could be"),
        ("file,age\n1.jpg,3,4", "line 2 has more cells"),
        ("file,age\n1.jpg,3\n1.jpg,4", "line 3 gives"),
        ("file,age,Age\n1.jpg,3,4", "'age' twice"),
        ("file,age\n9.jpg,3", "no row puts"),
    ],
)
def test_doubtful_files_are_refused(read, text, cause):
    with pytest.raises(ModelError, match=cause):
        read(text.encode())
