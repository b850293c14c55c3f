"""A shared vocabulary's Chinese words leave the output layer, and can still be copied."""

import numpy as np
import pytest

from sampan.bench import marian_files
from sampan.bench.marian_files import FIRST_WORD, OUTPUT_BIAS
from sampan.bench.standalone import search_standalone
from sampan.export import calibration
from sampan.export.marian import read_marian
from sampan.infer import SearchOptions
from sampan.infer.engine.backend import Rows
from sampan.infer.engine.search import BANNED, beam_search
from sampan.models import export, load
from tests.export.test_standalone import open_graph
from tests.support.marian_models import TINY

KEPT = ["▁", "▁the", "京", "▁北", "Q京", "▁Москва", *"abcdefgh"]
WORDS = [f"北{chr(0x4E00 + index)}" for index in range(1200)]
FIRST_KEPT, FIRST_CHINESE = FIRST_WORD, FIRST_WORD + len(KEPT)
NAME, OTHER_NAME, UNSEEN = FIRST_CHINESE + 5, FIRST_CHINESE + 6, FIRST_CHINESE + 7
SOURCES = [[NAME, FIRST_KEPT + 1, NAME, 0], [FIRST_KEPT + 2] * 20 + [OTHER_NAME, 0]]


def write_model(folder, biases, pair="zhen"):
    """The Chinese words are unlikely, but for those that `biases` names."""
    size = FIRST_CHINESE + len(WORDS)
    tensors = marian_files.random_tensors(TINY | {"dim-vocabs": [size, size]}, spread=0.1)
    bias = tensors[OUTPUT_BIAS][0]
    bias[1:FIRST_WORD] = bias[FIRST_CHINESE:] = -20
    bias[list(biases)] = list(biases.values())
    folder.mkdir()
    np.savez(folder / f"model.{pair}.npz", **tensors)
    (folder / f"vocab.{pair}.spm").write_bytes(marian_files.made_up_vocabulary(KEPT + WORDS))
    return folder


def backend_of(folder, precision="int8"):
    return load(folder, device="cpu", precision=precision).backend


def first_step(backend, sources=SOURCES):
    return backend.encode(sources, 1), Rows.single(np.zeros(len(sources), int), 0)


def log_probs_of(backend, tokens):
    decoder, rows = first_step(backend)
    return decoder.force(rows, np.array(tokens)).log_probs[:, 0]


@pytest.fixture
def copier(tmp_path, monkeypatch):
    """A model that likes two names best. The trial would keep them, as few sources have them."""
    monkeypatch.setattr(calibration, "_NEGLIGIBLE", 2)
    return write_model(tmp_path / "model", {NAME: 6, OTHER_NAME: 6})


@pytest.mark.parametrize(
    ("pair", "count"), [("zhen", len(WORDS)), ("zhja", 0), ("enzh", 0), ("ruen", 1), ("deen", 0)]
)
def test_only_words_in_a_script_of_the_source_alone_are_candidates(tmp_path, pair, count):
    assert len(read_marian(write_model(tmp_path / "model", {}, pair)).source_only_ids) == count


@pytest.mark.parametrize(
    ("precision", "biases", "is_left_out"),
    [("int8", {}, True), ("int8", {NAME: 6}, False), ("fp16", {}, False)],
)
def test_they_go_unless_the_model_writes_one_of_its_own(tmp_path, precision, biases, is_left_out):
    backend = backend_of(write_model(tmp_path / "model", biases), precision)
    assert (log_probs_of(backend, [UNSEEN] * 2) < BANNED / 2).tolist() == [is_left_out] * 2


def test_the_trial_does_not_count_a_copy(tmp_path, monkeypatch):
    monkeypatch.setattr(calibration, "_LENGTHS", [4])
    model = read_marian(write_model(tmp_path / "first", {}))
    (source,) = calibration.arbitrary_sources(model, [4])
    copied = next(token for token in source if token >= FIRST_CHINESE)
    model = read_marian(write_model(tmp_path / "second", {copied: 6}))
    assert copied in calibration.calibrate(model, "int8", tmp_path, aligns=False).unwritten_ids


def test_a_sentence_copies_its_own_name_once_and_not_its_neighbours(copier):
    decoder, rows = first_step(backend_of(copier))
    log_probs, ids, _ = decoder.step(rows, 8)
    assert ids[:, 0].tolist() == [NAME, OTHER_NAME]
    assert (ids[:, 1:] < FIRST_CHINESE).all()
    assert 0.99 < np.exp(log_probs).sum(axis=1).min() <= 1


def test_a_copy_has_the_odds_that_the_whole_output_layer_gives_it(copier):
    def odds(backend):
        return log_probs_of(backend, [NAME, OTHER_NAME]) - log_probs_of(backend, [FIRST_KEPT] * 2)

    short = backend_of(copier)
    np.testing.assert_allclose(odds(short), odds(backend_of(copier, "fp32")), atol=0.1)
    assert (log_probs_of(short, [OTHER_NAME, NAME]) < BANNED / 2).all()


def test_the_standalone_graph_copies_too(copier, tmp_path):
    export(copier, tmp_path / "standalone", precision="int8", standalone=True)
    translator = load(copier, device="cpu")
    caps = [translator.codec.spec.output_cap(len(source)) for source in SOURCES]
    found = search_standalone(open_graph(tmp_path / "standalone"), SOURCES)
    options = SearchOptions(prune=False)
    expected = beam_search(translator.backend, SOURCES, caps, translator.codec.framing, options)
    assert [tokens[:3] for tokens, _ in found] == [best.tokens[:3] for best in expected]
    assert NAME in expected[0].tokens
