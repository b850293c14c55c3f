"""The forms that hub models are saved in, and those that must be refused."""

import json
import shutil

import pytest
import safetensors.torch
import torch

from sampan.export.hub import read_hub_model
from sampan.export.hub.repository import LocalRepository
from sampan.infer import SampanError, Translator
from sampan.models import export, load
from sampan.models.loading import load_directed
from tests.support import hub_models
from tests.support.command import refusal, succeeds
from tests.support.hub_models import SENTENCES, edit_json

FAMILIES = ["marian", "m2m100", "nllb", "mbart", "t5"]


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    root = tmp_path_factory.mktemp("originals")
    return {
        build.__name__: (root / build.__name__, hub_models.saved(build, root / build.__name__))
        for build in [getattr(hub_models, name) for name in FAMILIES]
    }


@pytest.fixture
def copy(originals, tmp_path):
    def make(name):
        folder, family = originals[name]
        return shutil.copytree(folder, tmp_path / name), family

    return make


def results(folder, family, **options):
    return load(folder, precision="fp32", **family.languages, **options).translate(SENTENCES[2:5])


def edit_tensors(folder, change):
    tensors = safetensors.torch.load_file(folder / "model.safetensors")
    change(tensors)
    safetensors.torch.save_file(tensors, folder / "model.safetensors")


def test_shards(copy):
    folder, family = copy("m2m100")
    expected = results(folder, family)
    (folder / "model.safetensors").unlink()
    family.model.save_pretrained(folder, max_shard_size="100KB")
    assert len(list(folder.glob("*.safetensors"))) > 2
    assert results(folder, family) == expected


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("name", ["marian", "t5"])
def test_half_precision_equals_the_same_values_in_fp32(copy, tmp_path, name, dtype):
    folder, _ = copy(name)
    for stored in (dtype, torch.float32):
        edit_tensors(folder, lambda t, to=stored: t.update({k: v.to(to) for k, v in t.items()}))
        for precision in ("int8", "fp32"):
            export(folder, tmp_path / f"{stored}-{precision}", precision=precision)
    for precision in ("int8", "fp32"):
        half, full = (tmp_path / f"{stored}-{precision}" for stored in (dtype, torch.float32))
        for file in ("weights.bin", "decoder.onnx"):
            assert (half / file).read_bytes() == (full / file).read_bytes()


@pytest.mark.parametrize("form", ["zip", "before 2020", "sharded"])
@pytest.mark.parametrize("name", ["marian", "nllb", "mbart", "t5"])
def test_pickles_with_every_tied_copy_and_position_table(copy, name, form):
    folder, family = copy(name)
    expected, state = results(folder, family), family.model.state_dict()
    (folder / "model.safetensors").unlink()
    if form == "sharded":
        places = {key: f"pytorch_model-{index % 2}.bin" for index, key in enumerate(state)}
        (folder / "pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": places}))
        for file in set(places.values()):
            torch.save({key: state[key] for key in state if places[key] == file}, folder / file)
    else:
        torch.save(
            state, folder / "pytorch_model.bin", _use_new_zipfile_serialization=form == "zip"
        )
    assert results(folder, family) == expected


def test_t5_with_only_a_sentencepiece_file(copy):
    folder, family = copy("t5")
    expected = results(folder, family)
    (folder / "tokenizer.json").unlink()
    pieces = hub_models.spm_file(110, pad_id=0, eos_id=1, unk_id=2, bos_id=-1)
    (folder / "spiece.model").write_bytes(pieces)
    assert results(folder, family) == expected


def test_mbart_with_only_a_sentencepiece_file(copy):
    folder, family = copy("mbart")
    expected = results(folder, family)
    (folder / "tokenizer.json").unlink()
    (folder / "sentencepiece.bpe.model").write_bytes(hub_models.spm_file(110))
    assert results(folder, family) == expected


def test_mbart_without_its_output_bias(copy):
    folder, family = copy("mbart")
    edit_tensors(folder, lambda tensors: tensors["final_logits_bias"].zero_())
    expected = results(folder, family)
    edit_tensors(folder, lambda tensors: tensors.pop("final_logits_bias"))
    assert results(folder, family) == expected


@pytest.mark.parametrize("file", ["config.json", "generation_config.json"])
def test_an_mbart_that_forces_its_first_token_offers_only_that_target(copy, file):
    folder, family = copy("mbart")
    edit_json(folder / file, forced_bos_token_id=family.tokenizer.convert_tokens_to_ids("en_XX"))
    with load(folder, source="ja") as translator:
        assert translator.codec.target.code == "en_XX"
    with pytest.raises(SampanError, match="no target language zh"):
        load(folder, **family.languages)
    edit_json(folder / file, forced_bos_token_id=5)
    with pytest.raises(SampanError, match="forced_bos_token_id that is no language"):
        load(folder, **family.languages)


def test_the_first_mbart_is_refused(copy):
    folder, family = copy("mbart")
    edit_json(folder / "tokenizer_config.json", tokenizer_class="MBartTokenizer")
    with pytest.raises(SampanError, match="uses MBartTokenizer"):
        results(folder, family)


def test_truncation_stored_in_a_tokenizer_cuts_nothing(copy):
    folder, family = copy("nllb")
    expected = results(folder, family)
    limit = {"direction": "Right", "max_length": 3, "strategy": "LongestFirst", "stride": 0}
    edit_json(folder / "tokenizer.json", truncation=limit)
    assert results(folder, family) == expected


def test_a_tied_embedding_is_stored_once(copy, tmp_path):
    folder, _ = copy("nllb")
    export(folder, tmp_path / "bundle", precision="fp32")
    table = safetensors.torch.load_file(folder / "model.safetensors")["model.shared.weight"]
    assert (tmp_path / "bundle" / "weights.bin").read_bytes().count(table.numpy().tobytes()) == 1


def test_an_untrained_output_layer_gives_way_to_the_embedding(copy, caplog):
    folder, family = copy("marian")
    expected = results(folder, family)
    torch.manual_seed(0)
    untrained = type(family.model)(family.model.config).lm_head.weight.detach().half()
    edit_tensors(folder, lambda tensors: tensors.update({"lm_head.weight": untrained}))
    assert results(folder, family) == expected
    assert "never trained" in caplog.text


@pytest.mark.parametrize(
    ("name", "spread", "shift"), [("marian", 0.25, 0), ("marian", 0.014, 0.014), ("t5", 0.25, 0)]
)
def test_any_other_output_layer_is_used_as_in_transformers(copy, caplog, name, spread, shift):
    folder, family = copy(name)
    torch.manual_seed(0)
    size = family.model.lm_head.weight.shape
    layer = spread * torch.randn(size) + shift * torch.tensor([-1, 1]).repeat(size[1] // 2)
    edit_tensors(folder, lambda tensors: tensors.update({"lm_head.weight": layer}))
    theirs = type(family.model).from_pretrained(folder).lm_head.weight
    assert (
        read_hub_model(LocalRepository(folder)).weights["output.weight"].tolist() == theirs.tolist()
    )
    assert "the two differ" in caplog.text


def test_an_embedding_may_be_stored_only_as_the_output_layer(copy):
    folder, family = copy("marian")
    expected = results(folder, family)
    edit_tensors(folder, lambda t: t.update({"lm_head.weight": t.pop("model.shared.weight")}))
    assert results(folder, family) == expected


def test_marian_stays_within_its_positions(copy):
    folder, family = copy("marian")
    translator = load(folder, **family.languages)
    segments = translator.codec.encode(SENTENCES[2] * 20)
    assert len(segments) > 1
    assert len({segment[0] for segment in segments}) == 1  # each piece has the tag
    assert translator.manifest.text.max_positions <= family.model.config.max_position_embeddings


def test_ascii_punctuation_is_an_option(copy):
    folder, family = copy("marian")
    plain, mapped = (
        load(folder, ascii_punctuation=flag, **family.languages).codec for flag in (False, True)
    )
    assert mapped.encode("雨停了。Go") == plain.encode("雨停了. Go") != plain.encode("雨停了。Go")


@pytest.mark.parametrize("stated", ["mul", "roa", "ROMANCE", "fr+es", None])
def test_a_marian_model_of_a_group_takes_any_source(copy, stated):
    folder, _ = copy("marian")
    edit_json(folder / "tokenizer_config.json", source_lang=stated)
    assert load(folder, source="fr", target="zh").translate(["Go"])[0].text


@pytest.mark.parametrize(
    ("name", "languages", "message"),
    [
        ("nllb", {"target": "zh"}, "give the source parameter"),
        ("m2m100", {"source": "zh"}, "give the target parameter"),
        ("nllb", {"source": "jp", "target": "zh"}, "nearest: .*jpn_Jpan"),
        ("marian", {}, "give the target parameter. It takes cmn_Hans, cmn_Hant"),
        ("marian", {"source": "zh", "target": "en"}, "no source language zh. It takes eng"),
        ("t5", {"source": "de", "target": "de"}, "no target language de. It takes fr"),
    ],
)
def test_a_wrong_direction_is_refused_before_the_export(copy, cache, name, languages, message):
    with pytest.raises(SampanError, match=message):
        load_directed(copy(name)[0], **languages)
    assert not cache.exists()


def test_the_command_asks_for_a_missing_language_by_its_option(copy):
    folder, _ = copy("nllb")
    assert "Name the source with --from." in refusal("translate", "-m", folder, "--to", "zh")
    assert "target languages: give --to." in refusal("translate", "-m", folder, "--from", "zh")


def test_a_bundle_exported_for_one_direction_needs_no_languages(copy, tmp_path):
    folder, family = copy("nllb")
    export(folder, tmp_path / "bundle", precision="fp32", **family.languages)
    assert Translator(tmp_path / "bundle").translate(SENTENCES[2:5]) == results(folder, family)


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("t5", {"model_type": "bart"}, "'bart'.*Marian.*M2M100, NLLB, mBART-50 and T5"),
        ("t5", {"feed_forward_proj": "gated-mish", "dense_act_fn": "mish"}, "activation 'mish'"),
        ("t5", {"task_specific_params": None}, "no translation task"),
        ("t5", {"tie_word_embeddings": False}, "lack tensor lm_head.weight"),
        ("t5", {"quantization_config": {"bits": 4}}, "quantization_config"),
        ("t5", {"auto_map": {"AutoModel": "mine.Model"}}, "auto_map"),
        ("marian", {"normalize_before": True}, "normalize_before=True"),
        ("marian", {"static_position_embeddings": False}, "static_position_embeddings=False"),
        ("marian", {"decoder_attention_heads": 2}, "attention_heads"),
        ("marian", {"vocab_size": 20}, "vocab.json .* does not fit"),
        ("nllb", {"decoder_layers": 2}, "unexpected tensor model.decoder.layers.2"),
        ("nllb", {"decoder_layers": 4}, "lack tensor model.decoder.layers.3"),
        ("nllb", {"d_model": "wide"}, "config.json.*d_model"),
    ],
)
def test_a_config_that_cannot_be_honoured_stops_the_export(copy, tmp_path, name, changes, message):
    folder, _ = copy(name)
    edit_json(folder / "config.json", **changes)
    with pytest.raises(SampanError, match=message):
        export(folder, tmp_path / "bundle")
    assert list(tmp_path.iterdir()) == [folder]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.pop("final_logits_bias"), "lack tensor final_logits_bias"),
        (
            lambda t: t.update({"model.encoder.embed_tokens.weight": -t["model.shared.weight"]}),
            "copies differ",
        ),
        (
            lambda t: t.update({"model.encoder.embed_positions.weight": torch.rand(128, 32)}),
            "not sinusoids",
        ),
        (lambda t: t.update(final_logits_bias=t["final_logits_bias"].char()), "is I8"),
    ],
)
def test_tensors_that_cannot_be_honoured_stop_the_export(copy, tmp_path, change, message):
    folder, _ = copy("marian")
    edit_tensors(folder, change)
    with pytest.raises(SampanError, match=message):
        export(folder, tmp_path / "bundle")


@pytest.mark.parametrize("name", FAMILIES)
def test_each_family_runs_and_is_described_without_torch(copy, name):
    folder, family = copy(name)
    languages = ["--from", family.languages["source"], "--to", family.languages["target"]]
    absent = {"without": ["torch", "transformers"]}
    output = succeeds(
        "translate", "-m", folder, *languages, stdin="Go 雨\n\nGo 雨", **absent
    ).stdout
    assert [bool(line) for line in output.splitlines()] == [True, False, True]
    assert f"architecture  {name}" in succeeds("info", folder, **absent).stdout.lower()
