"""Scripts that run in a process of their own."""

import subprocess
import sys


def python(script, *arguments):
    """What a script prints. It must end well, with nothing on standard error."""
    command = [sys.executable, "-P", "-W", "ignore:This process", "-c", script, *arguments]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout
