"""A copy of the running updater in one file, and the unit that runs it at boot after a power cut.

Both are written by the code that starts an update, and the system's Python runs them. So ending an
interrupted update needs nothing from the version that was on trial.
"""

import io
import zipfile
from importlib.resources import files

from hearthgate.updates.layout import Layout
from hearthgate.updates.system_files import UNITS, Files, write_files
from hearthgate_models.files import atomic_write

_UNIT = "recover-hearthgate.service"


def rescue_unit() -> Files:
    return {f"{UNITS}/{_UNIT}": (files("hearthgate.updates") / _UNIT).read_text()}


def install_rescue(layout: Layout) -> None:
    members = {
        "__main__.py": "from hearthgate.updates.__main__ import main\nmain()\n",
        "hearthgate/__init__.py": "",
        "hearthgate/errors.py": (files("hearthgate") / "errors.py").read_text("utf-8"),
        "hearthgate_models/__init__.py": "",
        "hearthgate_models/files.py": (files("hearthgate_models") / "files.py").read_text("utf-8"),
    }
    for file in files("hearthgate.updates").iterdir():
        if file.is_file():
            members[f"hearthgate/updates/{file.name}"] = file.read_text("utf-8")
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, text in sorted(members.items()):
            # A ZipInfo has a fixed date. A Pi 4 may believe that it is 1970, which a zip file cannot hold.
            archive.writestr(zipfile.ZipInfo(name), text)
    if not layout.rescue.exists() or layout.rescue.read_bytes() != content.getvalue():
        atomic_write(layout.rescue, content.getvalue(), private=False)
    write_files(layout, rescue_unit())
