"""Runs `hearthgate` as on another kind of machine."""

import sys

WITHOUT_SPLICE = "import os; del os.splice"
WITH_OLD_HEADERS = f"{WITHOUT_SPLICE}; import socket; del socket.TCP_NOTSENT_LOWAT"
AS_A_PI_4 = "from hearthgate.system import openssl; openssl.has_aes_instructions = lambda: False"
_RUN = "import runpy, sys; del sys.argv[0]; runpy.run_path(sys.argv[0], run_name='__main__')"


def patched(statement):
    """Return the start of a command line, which runs a Python script after the statement."""
    return (sys.executable, "-P", "-c", f"{statement}; {_RUN}")
