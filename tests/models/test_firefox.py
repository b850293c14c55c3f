"""Firefox's registry, against a mock."""

import gzip
import logging
import random
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from sampan.infer import SampanError
from sampan.models import download, firefox, load
from sampan.models.names import SHIPPED, find
from tests.support.command import sampan
from tests.support.marian_models import TWO_VOCABULARIES, write_marian
from tests.support.mock_registry import LISTING

VOCABULARY = SHIPPED / "zh-en-tiny" / "target.spm"


@pytest.fixture
def files(tmp_path):
    """A maker of folders that pass for a model's until they are read."""

    def folder_of(seed=0, vocabularies=("vocab",)):
        (folder := tmp_path / f"files-{seed}").mkdir(exist_ok=True)
        (folder / "model.xxyy.intgemm.alphas.bin").write_bytes(random.Random(seed).randbytes(9000))
        for name in vocabularies:
            shutil.copy(VOCABULARY, folder / f"{name}.xxyy.spm")
        return folder

    return folder_of


def version(entry):
    return entry["files"]["model"]["uncompressedHash"][:16]


def fetch(name="firefox:zh-en"):
    (release,) = firefox.releases(name)
    return firefox.downloaded(release)


def failure(action, cache):
    """The error's one line. The cache may hold a listing and a lock, but nothing of a model."""
    with pytest.raises(SampanError) as caught:
        action()
    assert "\n" not in str(caught.value)
    kept = {path.name for path in cache.rglob("*") if path.is_file()}
    assert kept <= {"listing.json", "download.lock"}
    assert not [*cache.rglob("*partial")]
    return str(caught.value)


def test_no_test_can_ask_mozilla(monkeypatch):
    assert firefox.registry_url().startswith("file:")
    monkeypatch.delenv(firefox.REGISTRY_VARIABLE)
    assert firefox.registry_url().startswith("file:")


def test_directions_are_the_released_pairs_in_standard_tags(registry, files):
    for source, status in [
        ("zh_hant", "Release Desktop"),
        ("hbs", "Release"),
        ("no", "Release Android"),
        ("de", "Nightly"),
        ("fr", None),
    ]:
        registry.add(source, "en", files(), status=status)
    assert firefox.directions() == [("hbs", "en"), ("no", "en"), ("zh-Hant", "en")]
    assert firefox.model_source("zh-Hant", "en").origin.name == "firefox:zh-Hant-en"
    assert registry.requests == [LISTING]


def test_the_released_model_with_the_best_score_is_taken(registry, files):
    registry.add("zh", "en", files(0), score=None)
    registry.add("zh", "en", files(1), score=0.85)
    best = registry.add("zh", "en", files(2), score=0.86, status="Release Desktop")
    registry.add("zh", "en", files(3), score=0.9, status="Nightly")
    registry.add("zh", "en", files(4), score=0.86)
    assert firefox.model_source("zh", "en").version() == version(best)


def test_an_unusable_entry_is_named_and_spoils_no_other(registry, files, caplog):
    registry.add("zh", "en", files())
    del registry.add("ja", "en", files())["files"]["model"]["uncompressedHash"]
    registry.add("ko", "en", files())["files"]["model"]["uncompressedSize"] = 1 << 40
    registry.add("de", "en", files())["sourceLanguage"] = "../de"
    del registry.add("fr", "en", files())["files"]["vocab"]
    assert firefox.directions() == [("zh", "en")]
    assert all(f"'{source}-en' is unusable" in caplog.text for source in ("ja", "ko", "de", "fr"))


def test_the_users_codes_choose_one_pair(registry, files):
    for pair in [("zh", "en"), ("zh_hant", "en"), ("en", "zh"), ("en", "zh_hant"), ("en", "de")]:
        registry.add(*pair, files())
    assert find("firefox", "zh-TW", "eng").origin.name == "firefox:zh-Hant-en"
    assert find("firefox", "zho_Hans").origin.name == "firefox:zh-en"
    assert find("firefox", "en", "zh-CN").origin.name == "firefox:en-zh"
    assert find("firefox:en-zh-Hant").origin.name == "firefox:en-zh-Hant"
    with pytest.raises(SampanError, match=r"give the (source|target) parameter"):
        find("firefox", "en")


@pytest.mark.parametrize("vocabularies", [("vocab",), ("srcvocab", "trgvocab")])
def test_a_download_is_announced_and_happens_once(registry, files, caplog, vocabularies):
    caplog.set_level(logging.INFO)
    registry.add("zh", "en", original := files(0, vocabularies))
    with ThreadPoolExecutor(2) as pool:
        (folder,) = set(pool.map(firefox.downloaded, firefox.releases() * 2))
    assert len(registry.requests) == 2 + len(vocabularies)
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == {
        path.name.replace("xxyy", "zhen"): path.read_bytes() for path in original.iterdir()
    }
    for fact in ("zh-en", "base-memory", " MB", "MPL-2.0", registry.base_url):
        assert fact in caplog.messages[-1]
    registry.stop()
    assert fetch() == folder


@pytest.mark.parametrize("pattern", ["*.bin", "*.spm"])
def test_a_file_damaged_in_the_cache_is_downloaded_again(registry, files, pattern):
    registry.add("zh", "en", files())
    (path,) = fetch().glob(pattern)
    whole = path.read_bytes()
    path.write_bytes(whole[:1000])
    fetch()
    assert path.read_bytes() == whole


def test_a_pair_stays_on_its_version_until_the_latest_is_asked_for(registry, files):
    old = {source: registry.add(source, "en", files(0)) for source in ("zh", "ja", "ko")}
    old_folder = fetch()
    for source in old:
        firefox.model_source(source, "en").remember()
    new = {source: registry.add(source, "en", files(1), score=0.9) for source in ("zh", "ja", "de")}
    del registry.models["ko-en"]
    assert ("de", "en") not in firefox.directions()

    latest = find("firefox@latest", "zh", "en")
    assert latest.version() == version(new["zh"])
    assert find("firefox", "zh", "en").version() == version(old["zh"])  # it has not worked yet
    latest.remember()
    registry.stop()
    assert {source: find("firefox", source).version() for source, _ in firefox.directions()} == {
        "zh": version(new["zh"]),
        "ja": version(old["ja"]),
        "ko": version(old["ko"]),
        "de": version(new["de"]),
    }
    assert not old_folder.exists()


def test_without_the_network_the_choice_stands_and_the_error_names_what_works(registry, files):
    registry.add("zh", "en", files())
    registry.add("ja", "en", files())
    find("firefox:zh-en").remember()
    registry.stop()
    assert firefox.directions() == [("ja", "en"), ("zh", "en")]
    for name in ("firefox:ja-en", "firefox:zh-en@latest"):
        with pytest.raises(SampanError, match=r"no network: firefox:zh-en, zh-en-tiny"):
            fetch(name)


def test_a_refused_connection(registry, cache):
    registry.stop()
    assert "cannot be reached (Connection refused)" in failure(firefox.directions, cache)


@pytest.mark.parametrize("role", ["listing", "model", "vocab"])
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (403, "answered 403"),
        (404, "answered 404"),
        (503, "answered 503"),
        ("silent", "too slow"),
        ("trickle", "too slow"),
        ("cut", "cut short"),
    ],
)
def test_a_faulty_server(registry, files, cache, monkeypatch, role, fault, message):
    entry = registry.add("zh", "en", files())
    path = LISTING if role == "listing" else entry["files"][role]["path"]
    registry.faults[path] = fault
    with monkeypatch.context() as patch:
        if message == "too slow":
            patch.setattr(download, "PATIENCE_SECONDS", 0.3)
        assert message in failure(fetch, cache)
    registry.faults.clear()
    assert fetch().is_dir()


@pytest.mark.parametrize(
    ("role", "change", "message"),
    [
        ("model", lambda sent: gzip.compress(bytes(9000)), "its hash is not"),
        ("model", lambda sent: sent[:-100], "cut short"),
        ("model", lambda sent: sent[:-8] + bytes(8), "damaged"),
        ("model", lambda sent: gzip.compress(bytes(1 << 20)) * 4096, "more than the 9,000 bytes"),
        ("model", lambda sent: gzip.compress(b"") * 5000, "larger than expected"),
        ("vocab", lambda sent: gzip.compress(bytes(1 << 20)) * 4096, "holds more than"),
        ("vocab", lambda sent: b"<html>Sign in</html>", "no vocabulary"),
        ("vocab", lambda sent: b"", "no vocabulary"),
        ("listing", lambda sent: gzip.compress(bytes(1 << 20)) * 4096, "holds more than"),
        ("listing", lambda sent: b"<html>Sign in</html>", "not a list of Firefox's models"),
        ("listing", lambda sent: sent.replace(b"Release", b"Nightly"), "no released model"),
        ("listing", lambda sent: sent.replace(b"http://127.0.0.1", b"file:///x"), "its baseUrl"),
    ],
)
def test_a_wrong_file(registry, files, cache, capfd, role, change, message):
    entry = registry.add("zh", "en", files())
    path = LISTING if role == "listing" else entry["files"][role]["path"]
    registry.files[path] = change(registry.content(path))
    assert message in failure(fetch, cache)
    assert capfd.readouterr().err == ""


def test_a_missing_pair(registry, files, cache):
    registry.add("zh", "en", files())
    for arguments in [("firefox", "zh", "de"), ("firefox:zh-de",)]:
        message = failure(lambda arguments=arguments: find(*arguments), cache)
        assert "no released model for zh-de. sampan models lists" in message


@pytest.mark.parametrize("path", ["../../model.bin.gz", "/model.bin.gz", "a\\..\\..\\model.bin"])
def test_a_path_that_leaves_its_folder(registry, files, cache, path):
    registry.add("zh", "en", files())["files"]["model"]["path"] = path
    assert "leads out of its folder" in failure(fetch, cache)
    assert registry.requests == [LISTING]


def test_a_mirror_may_be_a_folder_of_unpacked_files(registry, files, tmp_path, monkeypatch):
    registry.add("zh", "en", files())
    registry.base_url = ".."
    mirrored = {path: gzip.decompress(content) for path, content in registry.files.items()}
    for path, content in (mirrored | {LISTING: registry.content(LISTING)}).items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_bytes(content)
    monkeypatch.setenv(firefox.REGISTRY_VARIABLE, (tmp_path / LISTING).as_uri())
    assert len([*fetch().iterdir()]) == 2
    assert registry.requests == []


@pytest.mark.parametrize("url", ["models.json", "http://me:secret@127.0.0.1:{port}/models.json"])
def test_an_unusable_address_is_refused_and_not_repeated(registry, cache, monkeypatch, url):
    monkeypatch.setenv(firefox.REGISTRY_VARIABLE, url.format(port=registry.server_port))
    message = failure(firefox.directions, cache)
    assert "must be the address of a models.json" in message
    assert "secret" not in message


@pytest.mark.parametrize("changes", [None, TWO_VOCABULARIES])
def test_a_pair_translates_as_its_files_do_and_then_needs_no_network(registry, tmp_path, changes):
    def translate(model, precision):
        with load(model, precision=precision, device="cpu") as translator:
            return translator.translate(["abc def"])[0].text

    registry.add("en", "zh_hant", folder := write_marian(tmp_path / "m", "bin", "enzh", changes))
    assert translate("firefox:en-zh-Hant", "int8") == translate(folder, "int8")
    registry.stop()
    assert translate("firefox:en-zh-Hant", "fp32") == translate(folder, "fp32")
    assert find("firefox").read().text.target_languages[0].code == "zh-Hant"


def test_the_command_ends_with_one_line_for_a_fault(registry, files):
    registry.faults[registry.add("zh", "en", files())["files"]["model"]["path"]] = "cut"
    result = sampan("translate", "-m", "firefox:zh-en", stdin="你好")
    fetching, *_, downloading, error = result.stderr.splitlines()
    assert (result.returncode, result.stdout) == (1, "")
    assert registry.url in fetching
    assert downloading.startswith("Downloading Firefox's zh-en model")
    assert error.startswith("sampan: Cannot download")
