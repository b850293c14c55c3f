import tomllib
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_every_package_is_listed_for_the_wheel():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    found = [
        ".".join(("sampan", *path.parent.relative_to(ROOT).parts))
        for folder in settings["package-dir"].values()
        for path in (ROOT / folder).rglob("__init__.py")
    ]
    assert sorted(found) == sorted(settings["packages"])
