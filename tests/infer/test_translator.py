import itertools
import json
import os
import shutil
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sampan.infer import Flag, SampanError, Translator, window
from sampan.infer.engine.search import beam_search
from sampan.infer.text import drafting
from sampan.models import export
from tests.support.checkpoints import random_lines


@pytest.fixture(scope="module")
def translator(bundle):
    with Translator(bundle, device="cpu") as opened:
        yield opened


def texts(results):
    return [result.text for result in results]


@given(st.lists(st.text(max_size=40), max_size=8))
def test_any_lines_give_as_many_and_only_blank_ones_stay_blank(translator, lines):
    for line, result in zip(lines, translator.translate(lines), strict=True):
        if line.strip():
            assert result.text.strip()
            assert result.text.count("\n") == line.count("\n")
        else:
            assert result.text == line


@pytest.mark.parametrize("raw", [False, True])
def test_order_survives_windows_batches_and_workers(bundle, translator, monkeypatch, raw):
    lines = random_lines(30) * 2 + [""]
    expected = [translator.translate([line], raw=raw)[0].text for line in lines]
    monkeypatch.setattr(window, "WINDOW_LINES", 40)
    with Translator(bundle, threads=3, batch_tokens=30, raw=raw) as small:
        assert texts(small.translate(iter(lines))) == expected


@pytest.mark.parametrize(("raw", "searched"), [(False, 1), (True, 5)])
def test_only_raw_translates_repeats_again(translator, monkeypatch, raw, searched):
    seen, encode = [], translator.backend.encode
    monkeypatch.setattr(translator.backend, "encode", lambda s, b: seen.extend(s) or encode(s, b))
    monkeypatch.setattr(drafting, "cut_loops", lambda text, source: text)  # so nothing is retried
    assert len(translator.translate(["abc"] * 5, raw=raw)) == 5
    assert len(seen) == searched


def test_an_endless_input_streams(translator):
    stream = translator.stream(itertools.repeat("abc"))
    assert next(stream) == translator.translate(["abc"])[0]
    stream.close()


def test_a_long_line_is_translated_in_pieces_to_its_end(translator):
    pieces = [f"{line}，" for line in random_lines(4, 18, 18)]
    (whole,) = translator.translate(["".join(pieces)])
    assert whole.text == " ".join(texts(translator.translate(pieces)))
    assert Flag.SPLIT in whole.flags


def test_search_options_can_change_per_call(bundle, translator):
    lines = random_lines(20)
    greedy = translator.translate(lines, beam_size=1)
    assert greedy == Translator(bundle, beam_size=1, device="cpu").translate(lines)
    assert greedy != translator.translate(lines)
    with pytest.raises(TypeError, match="threads"):
        translator.translate(lines, threads=2)


def test_n_best_ranks_distinct_candidates_of_the_unpruned_search(translator):
    lines = random_lines(10)
    plain = translator.translate(lines, prune=False, raw=True)
    results = translator.translate(lines, n_best=3, raw=True)
    for best, result in zip(plain, results, strict=True):
        assert result.candidates[0] == (best.text, pytest.approx(best.score))
        assert len({text for text, _ in result.candidates}) == len(result.candidates) <= 3
        assert list(result.candidates) == sorted(result.candidates, key=lambda c: -c.score)
        assert not best.candidates
    assert sum(len(result.candidates) for result in results) > 25


def test_the_retry_of_a_loop_repeats_less(translator):
    sources = [translator.codec.encode(line)[0] for line in random_lines(10)]
    search = sources, [20] * 10, translator.codec.framing._replace(end=-1), translator.options

    def distinct_pairs(**settings):
        found = beam_search(translator.backend, *search, **settings)
        return sum(len(set(itertools.pairwise(best.tokens))) for best in found)

    assert distinct_pairs(avoid_repeats=True) > 1.5 * distinct_pairs()


def test_one_string_is_not_taken_for_its_letters(translator):
    with pytest.raises(SampanError, match="list of lines"):
        translator.translate("abc")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"beam_size": 0}, "beam size"),
        ({"beam_size": 1000}, "beam size"),
        ({"length_penalty": float("nan")}, "length penalty"),
        ({"n_best": 5}, "from 1 to the beam size, 4"),
        ({"threads": 0}, "threads"),
        ({"batch_tokens": 0}, "at least 1 token"),
        ({"device": "gpu"}, "auto, cpu, cuda"),
        ({"device": "cuda:99"}, "device='cpu'"),
        ({"precision": "int4"}, "int8, fp16, fp32"),
        ({"precision": "int8"}, "again with precision='int8'"),
        ({"target": "de"}, "It takes en"),
    ],
)
def test_bad_options_name_the_way_out(bundle, options, message):
    with pytest.raises(SampanError, match=message):
        Translator(bundle, **options)


@pytest.mark.parametrize("damage", ["delete", "truncate", "flip"])
@pytest.mark.parametrize("name", ["manifest.json", "decoder.onnx", "weights.bin", "letters.spm"])
def test_a_damaged_bundle_is_refused(bundle, tmp_path, name, damage):
    path = shutil.copytree(bundle, tmp_path / "copy") / name
    content = bytearray(path.read_bytes())
    path.unlink()
    if damage == "truncate":
        path.write_bytes(content[:-20])
    elif damage == "flip":
        content[len(content) // 2] ^= 0x80
        path.write_bytes(content)
    with pytest.raises(SampanError, match=f"{name} is missing or damaged.*sampan export"):
        Translator(path.parent)


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    (tmp_path / "manifest.json").write_text(json.dumps({"format": 4, "all": "different"}))
    with pytest.raises(SampanError, match=r"format 4.*Upgrade"):
        Translator(tmp_path)


def test_a_bundle_runs_alone_with_telemetry_off(checkpoint, tmp_path):
    export(checkpoint, tmp_path / "bundle")
    script = """
import os, sys
def no_sockets(event, arguments):
    assert not event.startswith("socket."), event
sys.addaudithook(no_sockets)
from sampan.infer import Translator
assert Translator(sys.argv[1]).translate(["abc"])[0].text
assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
print(*sys.modules)
"""
    environment = {k: v for k, v in os.environ.items() if k != "ORT_DISABLE_TELEMETRY"}
    modules = subprocess.check_output(
        [sys.executable, "-P", "-c", script, tmp_path / "bundle"], env=environment, text=True
    ).split()
    assert "onnxruntime" in modules
    assert not {"torch", "onnx", "transformers", "huggingface_hub"} & set(modules)
