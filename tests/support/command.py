"""Run the command as a user does, in a process of its own."""

import subprocess
import sys


def command(*arguments, without=()):
    """`without` names packages that will seem not to be installed."""
    script = (
        f"import sys; sys.modules.update(dict.fromkeys({list(without)})); "
        "from sampan.cli.main import main; main()"
    )
    return [sys.executable, "-P", "-c", script, *map(str, arguments)]


def sampan(*arguments, stdin="", without=(), **options):
    return subprocess.run(
        command(*arguments, without=without),
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        timeout=300,
        **options,
    )


def succeeds(*arguments, **options):
    result = sampan(*arguments, **options)
    assert result.returncode == 0, result.stderr
    return result


def refusal(*arguments, **options):
    """Check that the command fails with a short message and no output, and return the message."""
    result = sampan(*arguments, **options)
    assert result.returncode == 1
    assert result.stdout == ""
    assert "Traceback" not in result.stderr, result.stderr
    message = result.stderr.splitlines()[-1]
    assert message.startswith("sampan: ")
    return message
