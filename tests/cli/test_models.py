"""`sampan models`, and `sampan info` for Firefox's models."""

import re

import pytest
from typer.testing import CliRunner

from sampan.cli.main import app
from sampan.infer import SampanError
from sampan.models import load
from tests.support.command import sampan
from tests.support.marian_models import write_marian
from tests.support.mock_registry import LISTING

PAIRS = [("de", "en"), ("en", "de"), ("en", "zh"), ("en", "zh_hant"), ("zh", "en")]


@pytest.fixture
def listed(registry, tmp_path):
    folder = write_marian(tmp_path / "model")
    for pair in PAIRS:
        registry.add(*pair, folder, score=None if "de" in pair else 0.8565)
    registry.models["de-en"][0]["files"]["model"]["uncompressedSize"] = 31_561_787
    return registry


def run(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout


def rows(*options):
    cells = (re.split("  +", line) for line in run("models", *options).splitlines()[1:])
    return {name: others for name, *others in cells}


def test_the_list_has_directions_sizes_and_licences_and_downloads_no_model(listed):
    found = rows()
    assert len(found) == len(PAIRS) + 1
    assert found["firefox:de-en"] == ["de", "en", "32 MB", "MPL-2.0", "no"]
    assert found["firefox:en-zh-Hant"][:2] == ["en", "zh-Hant"]
    assert found["firefox:zh-en"][3] == "85.7"
    assert found["zh-en-tiny"][-1] == "yes"
    assert listed.requests == [LISTING]


def test_what_has_been_used_is_listed_as_cached(listed, checkpoint):
    for model in ("firefox:zh-en", checkpoint):
        load(model, device="cpu").translate(["abc"])
    listed.stop()
    cached = [name for name, cells in rows().items() if cells[-1] == "yes"]
    assert cached == ["firefox:zh-en", "zh-en-tiny", checkpoint.name]


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ("--from zho", ["firefox:zh-en", "zh-en-tiny"]),
        ("--to zh-TW", ["firefox:en-zh-Hant"]),
        ("--from en --to de", ["firefox:en-de"]),
        ("--from de --to zh-Hant", ["firefox:de-en", "firefox:en-zh-Hant"]),
    ],
)
def test_languages_narrow_the_list(listed, options, names):
    assert list(rows(*options.split())) == names


def test_a_language_that_no_model_has(listed):
    with pytest.raises(SampanError, match="No listed model has these languages"):
        rows("--from", "de", "--to", "yo")


def test_without_the_registry_the_rest_is_listed_and_the_command_fails(registry):
    registry.stop()
    result = sampan("models")
    assert result.returncode == 1
    assert "zh-en-tiny" in result.stdout
    assert "Cannot download the list of Firefox's models" in result.stderr


def test_info_downloads_nothing_and_then_shows_the_bundle(listed, cache):
    everything = run("info", "firefox")
    for fact in ("5 directions", "de en zh zh-Hant", "0 to 32 MB", "MPL-2.0", listed.url):
        assert fact in everything
    assert "nothing yet" in run("info", "firefox:zh-en")
    assert listed.requests == [LISTING]

    load("firefox:zh-en", device="cpu").translate(["abc"])
    (manifest,) = cache.rglob("manifest.json")
    assert str(manifest.parent) in run("info", "firefox:zh-en")
    assert re.search("Downloaded +zh-en\n", run("info", "firefox"))
