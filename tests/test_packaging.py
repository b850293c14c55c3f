import importlib
import pkgutil
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import sampan.infer

ROOT = Path(__file__).parent.parent


def test_every_package_is_listed_for_the_wheel():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    found = [
        ".".join(("sampan", *path.parent.relative_to(ROOT).parts))
        for folder in settings["package-dir"].values()
        for path in (ROOT / folder).rglob("__init__.py")
    ]
    assert sorted(found) == sorted(settings["packages"])


def test_the_shared_fixtures_do_not_import_torch():
    script = "import sys, tests.conftest, tests.support.stubs; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)


def test_possessive_groups_are_left_to_the_regex_package():
    """`re` matches them wrongly before Python 3.11.5, and Debian 12 has 3.11.2."""
    modules = pkgutil.walk_packages(sampan.infer.__path__, "sampan.infer.")
    values = [v for own in modules for v in vars(importlib.import_module(own.name)).values()]
    patterns = [str(value.pattern) for value in values if isinstance(value, re.Pattern)]
    assert len(patterns) > 50
    assert not [
        pattern for pattern in patterns if re.search(r"(?<!\\)\)([*+?]|{[\d,]+})\+", pattern)
    ]
