"""What is kept on disk, and the operations on it that every interface shares.

`settings.db` holds what must never be lost. Each change raises its revision in the same transaction;
running services poll that number and swap in a new `Policy`. `activity.db` holds the capped log, apart,
so that damage to the busy file cannot touch the settings.
"""

import importlib
import sys

# sqlite-utils imports these if it can, for column types that we never use. That would add a third to
# the start of every command, and 12 MB to every service. It works only if the store is imported first,
# so other packages take `Database` from `store.database`.
_hidden = [name for name in ("numpy", "pandas") if name not in sys.modules]
sys.modules.update(dict.fromkeys(_hidden))  # type: ignore[arg-type]
importlib.import_module("sqlite_utils")
for _name in _hidden:
    del sys.modules[_name]
