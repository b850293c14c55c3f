import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import sentencepiece
import tokenizers

from sampan.bench.samples import zh_en_sample
from sampan.bench.standalone import search_standalone
from sampan.export.standalone import folder as standalone
from sampan.export.standalone.tokenizers import known_difference, portable_tokenizer
from sampan.infer import SampanError, SearchOptions
from sampan.infer.engine.search import beam_search
from sampan.models import export, load
from sampan.train.recipe import Side
from sampan.train.vocabulary import make_vocabulary
from tests.support import hub_models
from tests.support.command import succeeds
from tests.support.hub_models import SENTENCES

EXAMPLES = Path(__file__).parents[2] / "examples"
LINES = [*SENTENCES, "abc", "lkj ihg fed", "Ｔｈｅ  lamp is ☃☃ on", "a</s> <pad> zho_Hans"]


def open_graph(folder):
    return onnxruntime.InferenceSession(
        folder / "translator.onnx", providers=["CPUExecutionProvider"]
    )


def stock_tokenizer(path):
    """Encode and decode as a host does, with a library's defaults."""
    if path.suffix == ".spm":
        model = sentencepiece.SentencePieceProcessor(str(path))
        return model.encode, model.decode
    model = tokenizers.Tokenizer.from_file(str(path))
    return lambda text: model.encode(text).ids, model.decode


@pytest.fixture(scope="module")
def exported(architecture, tmp_path_factory):
    folder = tmp_path_factory.mktemp("standalone")
    export(architecture.folder, folder, precision="fp32", standalone=True, **architecture.languages)
    return folder, load(
        architecture.folder, device="cpu", precision="fp32", **architecture.languages
    )


@pytest.mark.parametrize(
    ("beam_size", "penalty", "cap"), [(4, 1.0, 0), (1, 1.0, 6), (7, 0.5, 9), (2, 2.0, 1)]
)
def test_the_graph_equals_the_reference_search(exported, beam_size, penalty, cap):
    folder, translator = exported
    codec, options = (
        translator.codec,
        SearchOptions(beam_size=beam_size, length_penalty=penalty, prune=False),
    )
    sources = [codec.encode(line)[0] for line in LINES[:3] + LINES[6:10]]
    caps = [cap or codec.spec.output_cap(len(source)) for source in sources]
    expected = beam_search(translator.backend, sources, caps, codec.framing, options)
    scalars = {
        "beam_size": np.int64(beam_size),
        "length_penalty": np.float32(penalty),
        "max_length": np.int64(cap),
    }
    found = search_standalone(open_graph(folder), sources, **scalars if cap else {})
    assert [ids for ids, _ in found] == [best.tokens for best in expected]
    assert [score for _, score in found] == pytest.approx([b.score for b in expected], abs=1e-3)


def test_the_tokenizers_give_the_models_own_ids(exported):
    folder, translator = exported
    settings, codec = json.loads((folder / "translator.json").read_text()), translator.codec
    encode, _ = stock_tokenizer(folder / settings["source_tokenizer"])
    _, decode = stock_tokenizer(folder / settings["target_tokenizer"])
    for line in LINES:
        assert encode(line) == codec.source_tokenizer.encode(line)
    for ids in np.random.default_rng(0).integers(translator.backend.vocabulary_size, size=(50, 9)):
        assert decode(ids.tolist()).split() == codec.target_tokenizer.decode(ids.tolist()).split()

    vectors = list(map(json.loads, (folder / "vectors.jsonl").read_text().splitlines()))
    found = search_standalone(open_graph(folder), [vector["source_ids"] for vector in vectors])
    for vector, (ids, _) in zip(vectors, found, strict=True):
        framed = [*settings["source_prefix"], *encode(vector["text"]), *settings["source_suffix"]]
        assert (framed, ids) == (vector["source_ids"], vector["target_ids"])
        assert decode(ids).strip() == vector["translation"]


@pytest.mark.parametrize("architecture", ["nllb"], indirect=True)
def test_another_language_can_be_forced(exported, architecture):
    other = load(architecture.folder, device="cpu", precision="fp32", source="ja", target="de")
    sources, (forced,) = other.codec.encode(LINES[0]), other.codec.framing.forced
    (best,) = beam_search(
        other.backend, sources, [8], other.codec.framing, SearchOptions(prune=False)
    )
    scalars = {"forced_id": np.int64(forced), "max_length": np.int64(8)}
    ((ids, score),) = search_standalone(open_graph(exported[0]), sources, **scalars)
    assert (ids, score) == (best.tokens, pytest.approx(best.score, abs=1e-4))


@pytest.mark.parametrize("kind", ["words", "jieba"])
def test_a_word_list_becomes_a_tokenizer_json(tmp_path, kind):
    side = Side("en", kind, lowercase=True, simplify=True)
    spec, content, size, *_ = make_vocabulary(SENTENCES, side, "source")
    own = spec.open(lambda _: content)
    portable, definition = portable_tokenizer(spec, {spec.file: content}, "source", size)
    assert ("jieba" in str(known_difference(spec, {spec.file: content}))) == (kind == "jieba")
    (tmp_path / portable.file).write_bytes(definition)
    encode, _ = stock_tokenizer(tmp_path / portable.file)
    for line in [*LINES, "你帶傘了嗎？ THE LAMP"]:
        cut = " ".join(own._split(line)) if kind == "jieba" else line
        assert encode(cut) == own.encode(line)


def test_weights_past_one_file_are_refused(checkpoint, tmp_path, monkeypatch):
    monkeypatch.setattr(standalone, "_MOST_WEIGHT_BYTES", 1000)
    with pytest.raises(SampanError, match="holds 2 GB"):
        export(checkpoint, tmp_path / "out", standalone=True)
    assert not list(tmp_path.iterdir())


def test_the_shipped_model_equals_the_engine(tmp_path):
    lines = zh_en_sample()[0][:300]
    export("zh-en-tiny", tmp_path, precision="fp32", standalone=True)
    translator = load("zh-en-tiny", device="cpu", precision="fp32", raw=True, prune=False)
    found = search_standalone(open_graph(tmp_path), [translator.codec.encode(s)[0] for s in lines])
    texts = [translator.codec.decode(ids) for ids, _ in found]
    same = [
        text == result.text for text, result in zip(texts, translator.translate(lines), strict=True)
    ]
    assert np.mean(same) >= 0.99


@pytest.fixture
def node():
    if not (shutil.which("node") and (EXAMPLES / "node" / "node_modules").exists()):
        pytest.skip("the Node example is not installed: run make node-example")

    def run(*arguments):
        options = {"capture_output": True, "text": True, "check": True, "cwd": EXAMPLES / "node"}
        return subprocess.run(["node", *arguments], **options).stdout

    return run


def test_node_gives_what_python_gives(node, tmp_path):
    succeeds("export", "zh-en-tiny", "-o", tmp_path / "tiny", "--standalone")
    onnx.checker.check_model(tmp_path / "tiny" / "translator.onnx")
    text = (EXAMPLES / "sentences.zh").read_text() + "\n".join(zh_en_sample()[0][:60:3])
    (tmp_path / "in.zh").write_text(text, "utf-8-sig", newline="\r\n")
    found = node("translate.js", tmp_path / "tiny", tmp_path / "in.zh")

    encode, _ = stock_tokenizer(tmp_path / "tiny" / "source.spm")
    _, decode = stock_tokenizer(tmp_path / "tiny" / "target.spm")
    session, expected = open_graph(tmp_path / "tiny"), []
    for line in text.splitlines():
        sources = [[*encode(sentence), 2] for sentence in re.findall("[^。！？]+[。！？]*", line)]
        expected.append(" ".join(decode(ids) for ids, _ in search_standalone(session, sources)))
    assert found.splitlines() == expected
    assert "piano" in expected[0]


@pytest.mark.parametrize("architecture", ["m2m100"], indirect=True)
def test_node_uses_every_optional_input(node, exported, architecture, tmp_path):
    folder = shutil.copytree(exported[0], tmp_path / "standalone")
    settings = json.loads((folder / "translator.json").read_text())
    (tmp_path / "in.txt").write_text(LINES[2])
    _, decode = stock_tokenizer(folder / "target.spm")
    session, sources = open_graph(folder), exported[1].codec.encode(LINES[2])
    german = next(own for own in settings["target_languages"] if own["code"] == "de")

    def in_node(*target, **inputs):
        hub_models.edit_json(
            folder / "translator.json", default_inputs=settings["default_inputs"] | inputs
        )
        return node("translate.js", folder, tmp_path / "in.txt", *target).strip()

    def in_python(**scalars):
        return decode(search_standalone(session, sources, **scalars)[0][0]).strip()

    found = [in_node(), in_node("de"), in_node(beam_size=1), in_node(max_length=3)]
    assert found == [
        in_python(),
        in_python(forced_id=np.int64(german["forced_ids"][0])),
        in_python(beam_size=np.int64(1)),
        in_python(max_length=np.int64(3)),
    ]
    assert len(set(found)) == len(found)
    assert [own.name for own in session.get_inputs()][2:] == list(settings["default_inputs"])
