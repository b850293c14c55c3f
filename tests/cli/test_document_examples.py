"""The worked examples for a docs folder, a catalogue and an update run as written."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest

from tests.support.command import command

DOCS = Path(__file__).parents[2] / "docs"


def without_words(text):
    """Another processor may choose other words."""
    return re.sub(r"[A-Za-z' ,.!?]+", "", text)


@pytest.mark.parametrize("page", ["documents.md", "catalogues.md", "updating.md"])
def test_the_example_prints_what_the_page_shows(page, tmp_path):
    script, shown = re.findall(r"(?s)```\w+\n(.*?)```", (DOCS / page).read_text("utf-8"))[:2]
    script = f'sampan() {{ {shlex.join(command())} "$@"; }}\n{script}'
    result = subprocess.run(["bash", "-ec", script], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert without_words(result.stdout) == without_words(shown)
