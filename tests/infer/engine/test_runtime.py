import numpy as np
import onnxruntime
import pytest

from sampan.infer import SampanError, SearchOptions, Translator
from sampan.infer.engine import runtime
from sampan.infer.engine.backend import Rows
from sampan.infer.engine.search import beam_search
from sampan.models import load
from sampan.train.eager import load_eager
from tests.support.backends import SideBySide
from tests.support.checkpoints import LIKE_FIREFOX, random_checkpoint, random_lines


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("int8", 0.4)])
@pytest.mark.parametrize(
    "variant",
    [{"tied": True}, {}, {"norm": "post", "tied": True}, {"autoregression": "ssru"}, LIKE_FIREFOX],
    ids=str,
)
def test_onnx_follows_pytorch_at_every_step_and_shape(tmp_path, variant, precision, tolerance):
    folder = random_checkpoint(tmp_path, **variant)
    eager = load_eager(folder)
    both = SideBySide(eager.backend, load(folder, precision=precision).backend)
    for count, longest, beam_size, prune in [
        (3, 5, 4, False),
        (1, 1, 1, False),
        (17, 22, 4, True),
        (6, 14, 1, False),
        (9, 9, 7, False),
    ]:
        sources = [eager.codec.encode(line)[0] for line in random_lines(count, 1, longest)]
        caps = [eager.codec.spec.output_cap(len(source)) for source in sources]
        options = SearchOptions(beam_size=beam_size, prune=prune)
        # An end token that never comes, so that the caps end sentences after several compactions.
        for framing in (eager.codec.framing, eager.codec.framing._replace(end=-1)):
            beam_search(both, sources, caps, framing, options)
    assert len(both.errors) > 150
    assert max(both.errors) < tolerance


@pytest.mark.parametrize("k", [1, 5, 72])
@pytest.mark.parametrize("vocabulary", [2100, 2111])  # the second is prime
def test_ranking_by_blocks_is_exact(tmp_path, k, vocabulary):
    folder = random_checkpoint(tmp_path, vocabulary=vocabulary)
    sources, everyone = [[3, 4, 2], [5, 2], [6, 7, 8, 2]], np.arange(3)
    rows = Rows(everyone + 3, everyone, everyone, 0 * everyone, 0)
    found, expected = (
        translator.backend.encode(sources, 1).step(rows, k)
        for translator in (load(folder, precision="fp32"), load_eager(folder))
    )
    assert found[1].tolist() == expected[1].tolist()
    np.testing.assert_allclose(found[0], expected[0], atol=1e-4)
    log_probs, ids, _ = load(folder, precision="int8").backend.encode(sources, 1).step(rows, k)
    assert ids.max() < vocabulary
    np.testing.assert_allclose(log_probs, expected[0], atol=0.2)


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_a_batch_gives_what_single_sentences_give(checkpoint, precision):
    lines = random_lines(40, 1, 20)
    translator = load(checkpoint, precision=precision)
    batched = translator.translate(lines)
    single = [translator.translate([line])[0] for line in lines]
    assert [result.text for result in batched] == [result.text for result in single]
    assert len({result.text for result in batched}) > 10


@pytest.fixture
def traffic(monkeypatch):
    """Records the size of every array that enters or leaves onnxruntime."""
    sizes = []

    def watch(owner, method):
        original = getattr(owner, method)

        def watched(*arguments):
            result = original(*arguments)
            arrays = [*arguments, *(result if isinstance(result, list) else [result])]
            sizes.extend(array.nbytes for array in arrays if isinstance(array, np.ndarray))
            return result

        monkeypatch.setattr(owner, method, watched)

    watch(onnxruntime.IOBinding, "bind_cpu_input")
    watch(onnxruntime.IOBinding, "copy_outputs_to_cpu")
    watch(onnxruntime.OrtValue, "numpy")
    for owner, method in [
        (onnxruntime.InferenceSession, "run"),
        (onnxruntime.OrtValue, "ortvalue_from_numpy"),
        (onnxruntime.OrtValue, "update_inplace"),
    ]:
        monkeypatch.setattr(owner, method, None)  # no way around the count
    return sizes


def bytes_by_step(backend, traffic):
    sentences, beam_size = 5, 4
    decoder = backend.encode([[3, 4, 5, 2]] * sentences, beam_size)
    owners, ranks = np.divmod(np.arange(sentences * beam_size), beam_size)
    totals = []
    for position in range(48):
        parents = np.arange(len(owners)) if position else owners
        traffic.clear()
        decoder.step(Rows(ranks + 3, parents, owners, ranks, position), beam_size + 1)
        totals.append(sum(traffic) / len(owners))
    return totals


@pytest.mark.parametrize("precision", ["fp16", "fp32", "int8"])
def test_a_step_moves_a_few_integers_a_row_at_any_length(architecture, precision, traffic):
    options = {"device": "cpu", "precision": precision, **architecture.languages}
    totals = bytes_by_step(load(architecture.folder, **options).backend, traffic)
    assert set(totals[:12]) == set(totals[24:])  # steps with a compaction, and without
    assert 0 < max(totals) <= 150


def test_host_traffic_does_not_grow_with_width(tmp_path, traffic):
    narrow, wide = (
        bytes_by_step(load(random_checkpoint(tmp_path / str(width), width=width)).backend, traffic)
        for width in (16, 128)
    )
    assert narrow == wide


def test_an_array_that_changes_after_binding_is_not_seen(bundle, monkeypatch):
    """As on CUDA, which copies it at once."""
    backend, tokens, zero = Translator(bundle).backend, np.array([3]), np.array([0])
    expected = backend.encode([[3, 2]], 1).step(Rows(tokens, zero, zero, zero, 0), 3)
    decoder, run = backend.encode([[3, 2]], 1), onnxruntime.InferenceSession.run_with_iobinding

    def change_then_run(*arguments):
        tokens[0] = 9
        run(*arguments)

    monkeypatch.setattr(onnxruntime.InferenceSession, "run_with_iobinding", change_then_run)
    np.testing.assert_equal(decoder.step(Rows(tokens, zero, zero, zero, 0), 3), expected)


@pytest.mark.parametrize(
    ("source", "change"),
    [
        ([99, 2], {}),
        ([-1, 2], {}),
        ([3] * 99, {}),
        ([3, 2], {"tokens": np.array([99])}),
        ([3, 2], {"parents": np.array([1])}),
        ([3, 2], {"ranks": np.array([1])}),
        ([3, 2], {"position": 99}),
    ],
)
def test_an_index_out_of_range_never_reaches_a_graph(bundle, source, change):
    """CUDA would read zeros there, and go on."""
    rows = Rows(*[np.array([0])] * 4, 0)._replace(**change)
    with pytest.raises(SampanError, match="outside the model's"):
        Translator(bundle).backend.encode([source], 1).step(rows, 2)


def test_the_cache_is_written_in_place_and_sheds_dead_slots(checkpoint):
    decoder = load(checkpoint).backend.encode([[3, 2]], 4)
    ranks = np.arange(4)
    addresses = []
    for position in range(41):  # every row descends from the first, so the other slots die
        decoder.step(Rows(ranks + 3, 0 * ranks, 0 * ranks, ranks, position), 5)
        addresses.append(decoder.state["keys_0"].data_ptr())
    assert len(set(addresses[4:6])) == 1
    assert decoder.state["keys_0"].shape()[2] <= 48 + 4 * 8  # of the 164 that were written


@pytest.mark.parametrize("variant", [{}, LIKE_FIREFOX], ids=str)
def test_chunks_of_the_encoder_give_the_bits_of_a_whole_batch(tmp_path, monkeypatch, variant):
    translator = load(random_checkpoint(tmp_path, **variant), threads=1)
    lines, runs, run_into = random_lines(40, 1, 22), [], runtime.Binding.run_into
    monkeypatch.setattr(runtime.Binding, "run_into", lambda *given: runs.append(run_into(*given)))
    monkeypatch.setattr(runtime, "_CHUNK_TOKENS", 4096)
    whole = translator.translate(lines, alignment=True)
    assert not runs
    monkeypatch.setattr(runtime, "_CHUNK_TOKENS", 20)  # less than some sources
    assert translator.translate(lines, alignment=True) == whole
    assert len(runs) > 10
