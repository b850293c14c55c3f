"""Marian's own files: what is read, and how it translates."""

import json
import shutil

import fxtranslate
import numpy as np
import pytest
import yaml

from sampan.bench.marian_files import FIRST_WORD, OUTPUT_BIAS, made_up_vocabulary
from sampan.export.marian import read_marian
from sampan.export.marian.config import describe
from sampan.export.marian.storage import CONFIG
from sampan.infer import Options, SampanError
from sampan.models import export, load
from sampan.models.loading import bundle_for
from sampan.train.bleu import bleu
from sampan.train.eager import open_eager
from tests.support.backends import forced_log_probs
from tests.support.checkpoints import random_lines
from tests.support.command import succeeds
from tests.support.marian_models import (
    SELF_ATTENTION,
    TWO_VOCABULARIES,
    tiny_tensors,
    write_marian,
)

LINES = random_lines(40, 1, 10)
UNTIED = {"tied-embeddings-all": False}
GREEDY = {"device": "cpu", "precision": "fp32", "beam_size": 1, "raw": True}


def translations(model, lines=LINES, **options):
    with load(model, **GREEDY | options) as translator:
        return [result.text for result in translator.translate(lines)]


def with_tensors(folder, tensors, changes=None):
    """A tiny model with other tensors."""
    np.savez(write_marian(folder, "npz", changes=changes) / "model.zhen.npz", **tensors)
    return folder


def with_options(folder, changes):
    """A tiny model whose config states other options than it was made with."""
    tensors = tiny_tensors()
    options = yaml.safe_load(tensors[CONFIG].tobytes().rstrip(b"\0")) | changes
    config = np.frombuffer(yaml.safe_dump(options).encode() + b"\0", np.int8)
    return with_tensors(folder, tensors | {CONFIG: config})


def languages(model):
    return model.text.source_languages[0].code, model.text.target_languages[0].code


@pytest.fixture(scope="module")
def student(data):
    def lines(path):
        return (data / path).read_text("utf-8").splitlines()

    marians = {beam: lines(f"marian-student/dev.beam{beam}.en") for beam in (1, 4)}
    return data / "marian-student", lines("zh-en/dev.zh"), lines("zh-en/dev.en"), marians


def test_a_model_that_marian_trained_gives_marians_greedy_output(student):
    folder, sources, _, marians = student
    same = [a == b for a, b in zip(translations(folder, sources), marians[1], strict=True)]
    assert np.mean(same) >= 0.995


@pytest.mark.parametrize(
    ("file", "precision", "beam_size"),
    [
        ("model.npz", "fp32", 4),
        ("model.zhen.intgemm.alphas.bin", "int8", 1),
        ("model.zhen.intgemm.alphas.bin", "int8", 4),
    ],
)
def test_and_marians_bleu(student, file, precision, beam_size):
    folder, sources, references, marians = student
    ours = translations(folder / file, sources, precision=precision, beam_size=beam_size)
    scores = [bleu(texts, references, "en", False) for texts in (ours, marians[beam_size])]
    assert scores[0] == pytest.approx(scores[1], abs=0.3)


def test_the_published_configs_have_their_published_sizes(data):
    paths = list(data.glob("hub-files/firefox/*/*/metadata.json"))
    assert len(paths) == 8
    for path in paths:
        stated = json.loads(path.read_text())
        options = yaml.load(yaml.safe_dump(stated["modelConfig"]), yaml.BaseLoader)
        network = describe(options, *stated["modelConfig"]["dim-vocabs"], name=str(path))
        # Mozilla also counts an activation scale for each matrix.
        assert 0 <= stated["modelStatistics"]["parameters"] - network.parameters < 100


@pytest.mark.parametrize("changes", [{}, TWO_VOCABULARIES], ids=["one", "two"])
def test_mozillas_engine_opens_the_tiny_model_and_agrees(tmp_path, changes):
    folder = write_marian(tmp_path, changes=changes)
    (weights,), vocabularies = folder.glob("*.bin"), sorted(folder.glob("*.spm"))
    files = weights, vocabularies[0], vocabularies[-1]
    engine = fxtranslate.Translator(*(file.read_bytes() for file in files))
    theirs, ours = [engine.translate(line) for line in LINES], translations(folder)
    # Its activations are int8, and a random network has many near ties.
    assert np.mean([a[:10] == b[:10] for a, b in zip(ours, theirs, strict=True)]) >= 0.65
    assert len({text[:10] for text in ours}) > 1


@pytest.mark.parametrize("gzipped", [False, True])
@pytest.mark.parametrize("changes", [{}, TWO_VOCABULARIES, SELF_ATTENTION | UNTIED], ids=str)
def test_both_forms_hold_the_same_model(tmp_path, changes, gzipped):
    floats = read_marian(write_marian(tmp_path / "npz", "npz", changes=changes, gzipped=gzipped))
    packed = read_marian(write_marian(tmp_path / "bin", "bin", changes=changes, gzipped=gzipped))
    assert (floats.network, floats.text) == (packed.network, packed.text)
    assert floats.tokenizer_files == packed.tokenizer_files
    for name, shape in floats.network.weight_shapes().items():
        assert floats.weights[name].shape == shape
        np.testing.assert_allclose(packed.weights[name], floats.weights[name], atol=0.005)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        TWO_VOCABULARIES | {"transformer-ffn-activation": "swish"},
        SELF_ATTENTION | UNTIED | {"output-omit-bias": True},
    ],
    ids=str,
)
def test_pytorch_runs_the_same_network(tmp_path, changes):
    folder = write_marian(tmp_path, changes=changes)
    bundle = bundle_for(folder, Options(**GREEDY))
    backends = open_eager(read_marian(folder), bundle).backend, load(bundle).backend
    sources, targets = [[260, 261, 262, 0], [270, 0]], [[0, 263, 264, 265], [0, 280, 0, 281]]
    expected, found = (forced_log_probs(backend, sources, targets) for backend in backends)
    np.testing.assert_allclose(found[..., FIRST_WORD:], expected[..., FIRST_WORD:], atol=1e-3)


def test_an_untied_output_layer_is_read_in_either_layout(tmp_path):
    tensors = tiny_tensors(UNTIED)
    matrix = tensors.pop("decoder_ff_logit_out_W")
    for name, stored in (("W", matrix), ("Wt", matrix.T)):
        own = tensors | {f"decoder_ff_logit_out_{name}": stored}
        model = read_marian(with_tensors(tmp_path / name, own, UNTIED))
        np.testing.assert_array_equal(model.weights["output.weight"], matrix.T)


@pytest.mark.parametrize("precision", ["int8", "fp16", "fp32"])
def test_no_line_end_or_other_control_byte_is_written(tmp_path, precision):
    tensors = tiny_tensors()
    tensors[OUTPUT_BIAS][0, [1, *(2 + byte for byte in b"\n\r\t\0")]] = 20  # and the unknown token
    folder = with_tensors(tmp_path / "model", tensors)
    assert all(
        text.strip() and text.isprintable() for text in translations(folder, precision=precision)
    )
    export(folder, tmp_path / "standalone", precision=precision, standalone=True)
    for line in (tmp_path / "standalone" / "vectors.jsonl").read_text().splitlines():
        assert min(json.loads(line)["target_ids"]) >= 2 + 0x20


def test_the_command_runs_a_folder_without_torch(tmp_path):
    folder = write_marian(tmp_path, changes=SELF_ATTENTION, gzipped=True, pair="fren")
    result = succeeds(
        "translate", "-m", folder, "--to", "en", stdin="abc\n\ndef\n", without=["torch"]
    )
    assert [bool(line) for line in result.stdout.splitlines()] == [True, False, True]


@pytest.mark.parametrize(
    ("pair", "expected"),
    [
        ("zhen", ("zh", "en")),
        ("enja", ("en", "ja")),
        ("enzh_hant", ("en", "zh_hant")),
        ("de-fr", ("de", "fr")),
        ("best", ("mul", "mul")),
        ("open", ("mul", "mul")),
    ],
)
def test_languages_come_from_the_name_of_the_weights(tmp_path, pair, expected):
    assert languages(read_marian(write_marian(tmp_path, pair=pair))) == expected


def test_metadata_wins_over_names_and_arguments_over_both(tmp_path):
    stated = {"sourceLanguage": "zh-Hans", "targetLanguage": "en", "architecture": "base"}
    (write_marian(tmp_path, pair="deen") / "metadata.json").write_text(json.dumps(stated))
    assert languages(read_marian(tmp_path)) == ("zh-Hans", "en")
    assert languages(read_marian(tmp_path, "zh-Hant")) == ("zh-Hant", "en")


def test_options_give_the_languages_that_a_folder_does_not_state(tmp_path):
    named, unnamed = write_marian(tmp_path / "a"), write_marian(tmp_path / "b", pair="best")
    for source, target in (("en", "ja"), ("de", "fr")):
        with load(unnamed, source=source, target=target, **GREEDY) as translator:
            assert languages(translator.manifest) == (source, target)
    with pytest.raises(SampanError, match="target language fr"):
        load(named, source="zh", target="fr", **GREEDY)


def test_other_files_of_a_folder_are_passed_over(tmp_path):
    write_marian(write_marian(tmp_path, "bin", gzipped=True), "npz")
    for name in (
        "lex.50.50.zhen.s2t.bin",
        "qualityModel.zhen.bin",
        "model.npz.optimizer.npz",
        "._vocab.spm",
    ):
        (tmp_path / name).write_bytes(b"something else")
    np.testing.assert_array_equal(
        read_marian(tmp_path).weights["encoder.embedding.weight"], tiny_tensors()["Wemb"]
    )


def test_one_of_several_models_must_be_named(tmp_path):
    first = write_marian(tmp_path, "npz") / "model.zhen.npz"
    np.savez(second := tmp_path / "model.zhen.iter9.npz", **tiny_tensors(seed=1))
    with pytest.raises(SampanError, match=f"Name one of them: {second.name}, {first.name}"):
        load(tmp_path)
    assert translations(first) != translations(second)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("vocab.zhen.spm", None, "needs one vocabulary.* has none"),
        ("vocab.zhen.spm", made_up_vocabulary("ab"), "has 260 pieces, but the model has 320"),
        ("vocab.zhen.spm", b"text", "vocab.zhen.spm is damaged.* not a SentencePiece model"),
        ("srcvocab.zhen.spm", made_up_vocabulary("ab"), "needs one vocabulary"),
        ("opus.vocab.yml", b"</s>: 0", "takes its ids from opus.vocab.yml"),
        ("metadata.json", b"{", "Cannot use .*metadata.json"),
    ],
    ids=range(6),
)
def test_a_folder_with_a_wrong_file_is_refused(tmp_path, name, content, message):
    path = write_marian(tmp_path) / name
    if content is None:
        path.unlink()
    else:
        path.write_bytes(content)
    with pytest.raises(SampanError, match=message):
        load(tmp_path)


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("type", "s2s"),
        ("right-left", True),
        ("dec-cell", "gru"),
        ("layer-normalization", True),
        ("lemma-dim-emb", 8),
        ("transformer-decoder-autoreg", "average-attention"),
        ("transformer-decoder-dim-ffn", 32),
        ("transformer-ffn-activation", "gelu"),
        ("transformer-heads", 3),
        ("transformer-preprocess", "n"),
        ("transformer-postprocess", "da"),
        ("transformer-postprocess-top", "n"),
        ("transformer-tied-layers", [1, 1]),
        ("transformer-attention-mask", "alibi"),
        ("transformer-not-yet-invented", True),
    ],
)
def test_other_arithmetic_is_refused_by_name(tmp_path, option, value):
    with pytest.raises(SampanError, match=f"uses .*{option}.*, which Sampan does not implement"):
        read_marian(with_options(tmp_path, {option: value}))


def test_options_that_change_nothing_are_accepted(tmp_path):
    harmless = {"transformer-dim-aan": 2048, "transformer-not-yet-invented": False, "skip": True}
    plain = read_marian(write_marian(tmp_path / "plain"))
    assert read_marian(with_options(tmp_path / "other", harmless)).network == plain.network


def test_a_changed_model_is_exported_again(tmp_path):
    before = translations(write_marian(tmp_path / "model"))
    shutil.copytree(write_marian(tmp_path / "new", seed=1), tmp_path / "model", dirs_exist_ok=True)
    assert translations(tmp_path / "model") == translations(tmp_path / "new") != before
