"""Coverage-guided fuzzing of the parsers that read hostile bytes outside the sandbox.

    pip install -e '.[test,fuzz]'
    python -m tests.fuzz TARGET [SECONDS]

Each module here is a target, and defines:

    check(data)   raises if the bytes break a property of the parser
    MAX_BYTES     the longest input worth trying
    seeds()       optionally, inputs to start from

A failing input is saved as `crash-...` in the current folder; pass its bytes to `check` to see it fail again.
Only `__main__` imports atheris, so ordinary tests can call a target's `check` too.
"""
