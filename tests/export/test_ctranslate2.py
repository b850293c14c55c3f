"""CTranslate2's folders and Argos's packages, against CTranslate2's own engine."""

import json
import random
import shutil
import struct
import tracemalloc
import zipfile
from collections import Counter

import ctranslate2
import numpy as np
import pytest
import sentencepiece
from ctranslate2.specs.common_spec import Activation

from sampan.infer import SampanError, SearchOptions
from sampan.infer.engine.search import beam_search
from sampan.models import load
from sampan.models.names import find
from tests.support import ctranslate2_models as written
from tests.support import hub_models
from tests.support.backends import forced_log_probs
from tests.support.command import succeeds
from tests.support.hub_models import SENTENCES, edit_json

_CHANCE, _WORDS = random.Random(0), " ".join(SENTENCES).split()
LINES = [" ".join(_CHANCE.choices(_WORDS, k=_CHANCE.randint(1, 6))) for _ in range(100)]
CAP = 20


def like_eole(spec):
    spec.config.layer_norm_epsilon = 0.01  # large enough to be seen
    spec.config.add_source_bos = spec.config.add_source_eos = True


def like_marian(spec):
    spec.decoder.start_from_zero_embedding = True
    spec.config.add_source_eos = True
    spec.config.decoder_start_token = "<absent>"


def like_bart(spec):
    spec.encoder.scale_embeddings = spec.decoder.scale_embeddings = 2.0
    spec.decoder.scale_outputs = 0.5
    spec.config.decoder_start_token = "</s>"


def unscaled(spec):
    spec.encoder.scale_embeddings = spec.decoder.scale_embeddings = False


def older(version, quantization=None, **flags):
    def write(folder):
        spec = written.argos(folder, quantization, table=version > 3)
        written.rewrite_as_older(spec, folder / "model", version, **flags)

    return write


def quickmt(**options):
    return lambda folder: written.quickmt(folder, **options)


VARIANTS = {
    "pre-norm-tied": quickmt(),
    "pre-norm-untied-int8": quickmt(tied=False, quantization="int8"),
    "post-norm-untied": quickmt(pre_norm=False, tied=False, table=False),
    "post-norm-tied-int8": quickmt(pre_norm=False, quantization="int8", change=like_marian),
    "gated-fp16": quickmt(
        ffn_glu=True,
        activation=Activation.SWISH,
        attention_biases=False,
        quantization="float16",
        change=like_eole,
    ),
    "rms-bf16": quickmt(rms_norm=True, activation=Activation.GELU, quantization="bfloat16"),
    "embedding-norm": quickmt(
        layernorm_embedding=True, pre_norm=False, activation=Activation.GELUTanh, change=like_bart
    ),
    "no-final-norm-int16": quickmt(no_final_norm=True, quantization="int16", change=unscaled),
    "argos": written.argos,
    "version-5": older(5, "int8", with_source_eos=1, with_target_bos=0, with_relative_position=0),
    "version-4": older(4, "int8"),
    "version-3": older(3, "int16"),
    "version-2": older(2),
}


class Oracle:
    """CTranslate2's engine in floats, with text handled as the publishers' own code does."""

    def __init__(self, folder, tokenizer="src.spm.model", tag=(), end=()):
        if is_argos := (folder / "model").exists():
            tokenizer = "sentencepiece.model"
        weights = folder / "model" if is_argos else folder
        self.engine = ctranslate2.Translator(str(weights), compute_type="float32")
        self.source = sentencepiece.SentencePieceProcessor(str(folder / tokenizer))
        self.tag, self.end = tag, end
        (vocabulary,) = [*weights.glob("shared_vocabulary.*"), *weights.glob("target_vocabulary.*")]
        content = vocabulary.read_text("utf-8")
        self.pieces = json.loads(content) if vocabulary.suffix == ".json" else content.splitlines()

    def tokens(self, lines):
        return [
            [*self.tag, *pieces, *self.end] for pieces in self.source.encode(lines, out_type=str)
        ]

    def greedy(self, line):
        (result,) = self.engine.translate_batch(
            self.tokens([line]), beam_size=1, max_decoding_length=CAP
        )
        return [self.pieces.index(piece) for piece in result.hypotheses[0]]


def same_lines(model, oracle, **languages):
    with load(model, precision="fp32", device="cpu", **languages) as translator:
        codec, options = translator.codec, SearchOptions(beam_size=1)
        sources = [codec.encode(line)[0] for line in LINES]
        ours = beam_search(translator.backend, sources, [CAP] * len(LINES), codec.framing, options)
    theirs = [oracle.greedy(line) for line in LINES]
    assert len(set(map(tuple, theirs))) >= 10  # random weights can give one output for all
    return sum(own.tokens == tokens for own, tokens in zip(ours, theirs, strict=True))


@pytest.fixture(scope="module", params=VARIANTS)
def variant(request, tmp_path_factory):
    VARIANTS[request.param](folder := tmp_path_factory.mktemp(request.param))
    return folder


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    written.argos(folder := tmp_path_factory.mktemp("original") / "translate-en_de", table=False)
    return folder


@pytest.fixture
def package(original, tmp_path):
    return shutil.copytree(original, tmp_path / original.name)


def read(path, *languages):
    return find(str(path), *languages).read()


def test_greedy_output(variant):
    assert same_lines(variant, Oracle(variant)) >= 99


def test_scores(variant):
    oracle = Oracle(variant)
    targets = np.random.default_rng(0).integers(4, len(oracle.pieces), (len(SENTENCES), 20))
    results = oracle.engine.score_batch(
        oracle.tokens(SENTENCES), [[oracle.pieces[token] for token in row] for row in targets]
    )
    with load(variant, precision="fp32", device="cpu") as translator:
        codec = translator.codec
        inputs = np.insert(targets[:, :-1], 0, codec.framing.start, axis=1)
        sources = [codec.encode(line)[0] for line in SENTENCES]
        log_probs = forced_log_probs(translator.backend, sources, inputs)
    ours = np.take_along_axis(log_probs, targets[..., None], axis=2)[..., 0]
    assert np.abs(ours - [result.log_probs[:-1] for result in results]).max() < 1e-3


@pytest.mark.filterwarnings("ignore:Recommended")
@pytest.mark.parametrize("tied", [True, False])
def test_opus_mt_as_the_transformers_converter_writes_it(tmp_path, tied):
    hub_models.saved(hub_models.marian, tmp_path / "hub", tied=tied)
    tokenizers = ["source.spm", "target.spm"]
    converter = ctranslate2.converters.TransformersConverter(
        str(tmp_path / "hub"), copy_files=tokenizers
    )
    converter.convert(str(folder := tmp_path / "converted"))
    oracle = Oracle(folder, "source.spm", tag=[">>cmn_Hant<<"], end=["</s>"])
    assert same_lines(folder, oracle, target="zh-Hant") >= 99


def test_written_tokens_become_text_without_the_special_ones(package):
    oracle = Oracle(package)
    (pieces,) = oracle.tokens(["We leave at 7."])
    ids = [oracle.pieces.index(piece) for piece in ["<s>", "<blank>", *pieces, "<unk>"]]
    with load(package, device="cpu") as translator:
        assert translator.codec.decode(ids) == "We leave at 7."


def test_an_argos_package_is_its_folder_and_needs_no_ctranslate2(package):
    archive = written.zipped(package)
    outputs = {
        succeeds(
            "translate", "-m", model, stdin="We leave.", without=["ctranslate2", "torch"]
        ).stdout
        for model in (package, archive)
    }
    assert len(outputs) == 1
    assert outputs.pop().strip()


def test_a_target_prefix_is_forced(tmp_path):
    written.argos(tmp_path, metadata={"target_prefix": "__de__"}, tokens=["__en__", "__de__"])
    text = read(tmp_path).text
    assert text.target_languages[0].forced_ids == (len(Oracle(tmp_path).pieces) - 1,)


def test_languages(package, tmp_path):
    def codes(path, *asked):
        text = read(path, *asked).text
        return text.source_languages[0].code, text.target_languages[0].code

    assert codes(package, "ja", "ko") == ("en", "de")
    edit_json(package / "metadata.json", from_code="zt", to_code="pb")
    assert codes(written.zipped(package)) == ("zh-Hant", "pt-BR")
    written.quickmt(named := tmp_path / "quickmt-zh-en")
    assert codes(named) == ("zh", "en")
    nameless = named.rename(tmp_path / "mine")
    assert codes(nameless) == ("mul", "mul")
    assert codes(nameless, "ja", "ko") == ("ja", "ko")
    assert find(str(nameless)).address != find(str(nameless), "ja", "ko").address


def test_ties_are_kept(package):
    network = read(package).network
    assert network.tied_output
    assert network.shared_embedding


def test_a_text_vocabulary_as_windows_saves_it(tmp_path):
    older(5)(tmp_path)
    expected = read(tmp_path).tokenizer_files
    path = tmp_path / "model" / "shared_vocabulary.txt"
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert read(tmp_path).tokenizer_files == expected


def setting(path, value):
    def change(spec):
        owner, _, name = path.rpartition("/")
        setattr(ctranslate2.specs.model_spec.index_spec(spec, owner), name, value)

    return change


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"with_relative_position": True}, "relative_position_keys"),
        ({"relative_attention_bias": True}, "relative_attention_bias"),
        ({"multi_query_attention": True}, "num_heads_kv"),
        ({"activation": Activation.Tanh}, "activation 5"),
        ({"change": setting("decoder/alibi", True)}, "alibi"),
        ({"change": setting("decoder/final_logit_softcapping", 30.0)}, "final_logit_softcapping"),
        ({"change": setting("encoder/layer_1/self_attention/queries_scale", 1.0)}, "queries_scale"),
        ({"change": setting("decoder/pre_norm", False)}, "differ in pre_norm"),
        ({"change": setting("decoder/num_heads", np.int16(2))}, "differ in num_heads"),
        ({"change": lambda spec: setattr(spec.config, "decoder_start_token", None)}, "start_token"),
    ],
)
def test_what_is_not_implemented_is_refused_by_name(tmp_path, options, name):
    written.quickmt(tmp_path, **options)
    with pytest.raises(SampanError, match=f"uses .*{name}.*, which Sampan does not implement"):
        read(tmp_path)


def test_other_kinds_of_model_are_refused_by_name(package, tmp_path):
    (package / "sentencepiece.model").rename(package / "bpe.model")
    with pytest.raises(SampanError, match="Moses tokens"):
        read(package)
    with pytest.raises(SampanError, match="no tokenizer that Sampan knows"):
        read(package / "model")
    path = package / "model" / "model.bin"
    path.write_bytes(path.read_bytes().replace(b"\x10\0TransformerSpec", b"\x0c\0WhisperSpec"))
    with pytest.raises(SampanError, match="uses CTranslate2's WhisperSpec"):
        read(package)
    written.argos(tmp_path / "nllb", tokens=["eng_Latn"])
    with pytest.raises(SampanError, match="language tokens such as eng_Latn"):
        read(tmp_path / "nllb")


def test_files_of_another_model_are_refused(package):
    path = package / "model" / "shared_vocabulary.json"
    tokens = json.loads(path.read_bytes())
    for changed, message in [
        (tokens[:-1], "shared_vocabulary.json .* does not fit"),
        ([*tokens[:4], *(f"{token}@@" for token in tokens[4:])], "sentencepiece.model .* not fit"),
        ([token.replace("</s>", "<eos>") for token in tokens], "lacks the token '</s>'"),
    ]:
        path.write_text(json.dumps(changed))
        with pytest.raises(SampanError, match=message):
            read(package)


def mutated(content, chance, places):
    """Cut short, or with bytes changed near one of the places."""
    if chance.random() < 0.1:
        return content[: chance.randrange(len(content))]
    start = min(chance.choice(places) + chance.randrange(-4, 70), len(content) - 4)
    patch = chance.choice([b"\0", b"\xff", b"\xff\xff\xff\x7f", b"\0\0\0\0", chance.randbytes(1)])
    return content[: max(start, 0)] + patch + content[max(start, 0) + len(patch) :]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("is_zipped", [False, True])
def test_a_damaged_file_is_read_or_refused_in_one_line(package, is_zipped):
    model = written.zipped(package) if is_zipped else package
    path = model if is_zipped else package / "model" / "model.bin"
    content, chance, outcomes = path.read_bytes(), random.Random(0), Counter()
    marks = (b"PK",) if is_zipped else (b"encoder/", b"decoder/", b"Transformer")
    places = [place for place in range(len(content)) if content.startswith(marks, place)]
    for _ in range(300):
        path.unlink()  # the last model may still have it mapped
        path.write_bytes(mutated(content, chance, places))
        try:
            found = read(model)
            for name, shape in found.network.weight_shapes().items():
                assert found.weights[name].shape == shape
            outcomes["read"] += 1
        except SampanError as error:
            outcomes["\n" in str(error) or "refused"] += 1
    assert outcomes.keys() == {"read", "refused"}
    assert outcomes["refused"] > 100


@pytest.mark.parametrize("content", [b"", b"version https://git-lfs.github.com/spec/v1\n"])
def test_a_file_that_never_arrived(package, content):
    (package / "model" / "model.bin").write_bytes(content)
    with pytest.raises(SampanError, match=r"model\.bin .* is damaged.* download it again"):
        read(package)


@pytest.mark.parametrize("name", ["model/model.bin", "metadata.json", "sentencepiece.model"])
@pytest.mark.parametrize("is_honest", [True, False])
def test_a_zip_bomb_is_not_unpacked(package, name, is_honest):
    (package / name).write_bytes(bytes(size := 1 << 25))
    archive = written.zipped(package)
    if not is_honest:
        content = archive.read_bytes()
        archive.write_bytes(content.replace(struct.pack("<I", size), struct.pack("<I", 1000)))
    tracemalloc.start()
    with pytest.raises(SampanError, match="would unpack to" if is_honest else "is damaged"):
        read(archive)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < size / 4


def test_other_zip_files_are_refused(package):
    with pytest.raises(SampanError, match="a compression other than deflate"):
        read(written.zipped(package, zipfile.ZIP_BZIP2))
    shutil.rmtree(package / "model")
    with pytest.raises(SampanError, match="not an Argos package"):
        read(written.zipped(package))
