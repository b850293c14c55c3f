"""The command and the library with no model named, against a registry on loopback."""

import json
import pickle
import shutil

import pytest

from sampan.infer import SampanError, Translator
from sampan.models import export, load
from tests.support.command import refusal, succeeds
from tests.support.marian_models import write_marian
from tests.support.scripts import python

FRENCH = "Nous prendrons le bateau demain matin."


@pytest.fixture
def offered(registry, tmp_path):
    for seed, pair in enumerate(["fr en", "zh en", "zh_hant en", "en de"]):
        registry.add(*pair.split(), write_marian(tmp_path / "models" / str(seed), seed=seed))
    return registry


def downloaded(registry):
    return [path.split("/")[1] for path in registry.requests if ".bin" in path]


def test_a_file_is_translated_with_no_model_and_no_source_named(offered, data, tmp_path):
    offered.add("zh", "en", data / "marian-student", score=0.9)
    lines = (data / "zh-en" / "dev.zh").read_text().splitlines()[:100]
    (tmp_path / "bulk.zh").write_text("\n".join(lines))
    arguments = "translate", "bulk.zh", "--to", "en", "-o", "bulk.en", "--device", "cpu"
    told = succeeds(*arguments, cwd=tmp_path).stderr
    assert "on cpu in int8" in told
    assert "bulk.zh seems to be in Chinese." in told
    assert "Translating Chinese to English with firefox:zh-en." in told
    assert downloaded(offered) == ["zh-en"]
    ours = (tmp_path / "bulk.en").read_text().splitlines()
    marians = (data / "marian-student" / "dev.beam4.en").read_text().splitlines()[:100]
    assert sum(own == other for own, other in zip(ours, marians, strict=True)) > 50


def test_standard_input_goes_through_english_and_later_needs_no_network(offered):
    arguments = "translate", "--to", "German", "--format", "jsonl", "--column", "t"
    first = succeeds(*arguments, stdin=json.dumps({"t": FRENCH}))
    assert "Standard input seems to be in French." in first.stderr
    assert "through English, with firefox:fr-en and then firefox:en-de." in first.stderr
    assert json.loads(first.stdout)["t_de"]
    offered.stop()
    assert succeeds(*arguments, stdin=json.dumps({"t": FRENCH})).stdout == first.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["translate", "--to", "en"], "Name the source with --from."),
        (["translate"], "several target languages: give --to."),
        (["serve", "--port", "0", "--from", "fr,ko"], "no source language ko."),
    ],
)
def test_what_is_left_open_is_asked_for_before_any_download(offered, arguments, message):
    assert message in refusal(*arguments, stdin="OK")
    assert downloaded(offered) == []


def test_the_library_downloads_a_pair_when_it_is_first_needed(offered):
    with load(device="cpu") as translator:
        assert downloaded(offered) == []
        for source in ("zh-TW", "Chinese", "zh"):
            translator.translate(["你好"], source=source, target="en")
        assert downloaded(offered) == ["zh_hant-en", "zh-en"]
    with load(source="zh", target="de", device="cpu"):
        assert downloaded(offered) == ["zh_hant-en", "zh-en", "en-de"]


def test_a_pickle_carries_models_that_are_not_loaded_yet(offered, checkpoint):
    script = """
import pickle, sys
print(pickle.loads(bytes.fromhex(sys.argv[1])).translate(["abc"], source="fr")[0].text)
"""
    with load([checkpoint, "firefox"], target="de", device="cpu") as translator:
        pickled = pickle.dumps(translator)
        theirs = python(script, pickled.hex())
        assert theirs == f"{translator.translate(['abc'], source='fr')[0].text}\n"
        assert pickle.dumps(translator) == pickled
    assert downloaded(offered) == ["en-de"]


def test_a_pickle_refuses_another_release(offered, cache, tmp_path):
    with load(target="en", device="cpu") as translator:
        pickled = pickle.dumps(translator)
    shutil.rmtree(cache)
    offered.add("fr", "en", write_marian(tmp_path / "newer", seed=9), score=0.99)
    with pytest.raises(SampanError, match="firefox:fr-en is not the version"):
        pickle.loads(pickled).translate([FRENCH], source="fr")


def test_exported_pairs_make_the_same_route_with_no_cache(offered, tmp_path):
    export("firefox", tmp_path / "a", source="French", target="en")
    export("firefox", tmp_path / "b", source="en", target="de")
    with load(source="fr", target="de", device="cpu") as cached:
        expected = cached.translate([FRENCH])
    with Translator([tmp_path / "b", tmp_path / "a"], source="fr", target="de") as exported:
        assert exported.translate([FRENCH]) == expected


@pytest.mark.parametrize(("line", "is_said"), [("谢谢。", False), ("他有30万美元和iPad。", True)])
def test_the_tiny_model_says_what_it_is_when_many_lines_are_flagged(line, is_said):
    told = succeeds("translate", "-m", "zh-en-tiny", "--device", "cpu", stdin=line).stderr
    assert ("only a demonstration" in told) == is_said
