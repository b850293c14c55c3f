"""The published configs and tokenizers of hub models, with small layers of random weights."""

import json
import shutil

import numpy as np
import pytest
import sentencepiece
import torch
import transformers
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import LocalEntryNotFoundError

from sampan.export.hub import read_hub_model
from sampan.export.hub.repository import LocalRepository
from sampan.models import export, load
from tests.support.hub_models import BART_SIZES, edit_json, nllb

# The direction, the language of the news lines, transformers' settings and the tag before a line.
MODELS = {
    "opus-mt-zh-en": ((None, None), "zh", {}, ""),
    "opus-mt-en-mg": (("en", "mg"), "en", {}, ""),
    "opus-mt-tc-big-en-pt": (("en", "pt-BR"), "en", {}, ">>pob<< "),
    "m2m100_418M": (("zh", "ja"), "zh", {"src_lang": "zh", "tgt_lang": "ja"}, ""),
}


def news(data, language, step=4):
    return (data / "ntrex" / f"news.{language}").read_text("utf-8").splitlines()[::step]


def published(data, name):
    if not (folder := data / "hub-files" / name).is_dir():
        pytest.skip(f"SAMPAN_DATA has no hub-files/{name}")
    return folder


def with_random_weights(files, folder):
    """A copy of the published files, with smaller layers and a `pytorch_model.bin`."""
    shutil.copytree(files, folder, copy_function=shutil.copyfile, dirs_exist_ok=True)
    folder.chmod(0o700)
    settings = {"max_position_embeddings": 512, "num_hidden_layers": 2, "init_std": 0.25}
    edit_json(folder / "config.json", **BART_SIZES | settings)
    torch.manual_seed(0)
    config = transformers.AutoConfig.from_pretrained(folder)
    state = transformers.AutoModelForSeq2SeqLM.from_config(config).state_dict()
    is_old = files.name.startswith("opus-mt")
    torch.save(state, folder / "pytorch_model.bin", _use_new_zipfile_serialization=not is_old)
    return folder


@pytest.fixture(scope="module", params=MODELS)
def model(request, data, tmp_path_factory):
    (source, target), language, settings, tag = MODELS[request.param]
    folder = with_random_weights(published(data, request.param), tmp_path_factory.mktemp("model"))
    standalone = tmp_path_factory.mktemp("standalone")
    export(folder, standalone, standalone=True, source=source, target=target)
    theirs = transformers.AutoTokenizer.from_pretrained(folder, **settings)
    ours = load(folder, source=source, target=target, device="cpu")
    return ours, theirs, tag, news(data, language), standalone


def test_ids_equal_transformers(model):
    ours, theirs, tag, lines, _ = model
    expected = theirs([tag + line for line in lines]).input_ids
    assert [list(ours.codec.encode(line)[0]) for line in lines] == expected
    assert list(ours.codec.framing.forced) == theirs(text_target="").input_ids[:-1]


def test_decoding_equals_transformers(model, data):
    ours, theirs, _, _, standalone = model
    portable = sentencepiece.SentencePieceProcessor(str(standalone / "target.spm"))
    for line in [*news(data, "en", 20), *news(data, "ja", 20), "Q & X: £5, 5%"]:
        ids = theirs(text_target=line, add_special_tokens=False).input_ids
        expected = theirs.decode(ids, skip_special_tokens=True)
        assert ours.codec.decode(ids).split() == expected.split()
        assert portable.decode(ids).split() == ours.codec.target_tokenizer.decode(ids).split()


def test_the_standalone_tokenizer_gives_the_engines_ids(model):
    ours, _, _, lines, standalone = model
    own, size = ours.codec.source_tokenizer, ours.backend.vocabulary_size
    portable = sentencepiece.SentencePieceProcessor(str(standalone / "source.spm"))

    def agree(line):  # the graph reads an id past its vocabulary as unknown
        return [i if i < size else own.unknown_id for i in portable.encode(line)] == own.encode(
            line
        )

    assert agree("Q & X: £5, 5%")
    assert np.mean(list(map(agree, lines))) >= 0.995


def test_the_bundle_translates(model):
    ours, _, _, lines, _ = model
    assert all(result.text for result in ours.translate(sorted(lines, key=len)[:2]))


def test_m2m100s_languages_have_their_published_ids(data):
    folder = published(data, "m2m100_418M")
    languages = read_hub_model(LocalRepository(folder)).text.target_languages
    found = {f"__{language.code}__": language.forced_ids[0] for language in languages}
    assert found == json.loads((folder / "added_tokens.json").read_text())


@pytest.mark.parametrize("name", ["nllb-200-distilled-600M", "nllb-200-1.3B"])
def test_nllbs_published_configs(data, tmp_path, name):
    """With a small tokenizer, and against the network that transformers builds from them."""
    nllb(tmp_path).tokenizer.save_pretrained(tmp_path)
    for file in published(data, name).iterdir():
        shutil.copyfile(file, tmp_path / file.name)
    ours = read_hub_model(LocalRepository(tmp_path))
    with torch.device("meta"):
        config = transformers.AutoConfig.from_pretrained(tmp_path)
        theirs = transformers.AutoModelForSeq2SeqLM.from_config(config)
    assert (ours.architecture, ours.network.parameters) == ("NLLB", theirs.num_parameters())
    source, target = ours.text.direction("ja", "zh-TW")
    assert (source.code, target.code, source.closing_ids) == ("jpn_Jpan", "zho_Hant", ())


def test_mbarts_published_configs(data, tmp_path):
    """With XLM-R's SentencePiece model, which is also mBART-50's."""
    files = published(data, "mbart-large-50-many-to-many-mmt")
    shutil.copytree(files, folder := tmp_path / "mbart", copy_function=shutil.copyfile)
    folder.chmod(0o700)
    try:
        pieces = hf_hub_download("FacebookAI/xlm-roberta-base", "sentencepiece.bpe.model")
    except LocalEntryNotFoundError as error:
        pytest.skip(f"XLM-R's tokenizer cannot be downloaded: {error}")
    shutil.copy(pieces, folder)
    ours = read_hub_model(LocalRepository(folder))
    theirs = transformers.AutoTokenizer.from_pretrained(folder, src_lang="zh_CN")
    assert len(theirs) == ours.network.target_vocabulary
    assert {t.code: t.forced_ids[0] for t in ours.text.target_languages} == theirs.lang_code_to_id

    prefix, suffix = ours.text.source_framing(*ours.text.direction("zh", "en"))
    tokenizer = ours.text.source_tokenizer.open(ours.tokenizer_files.__getitem__)
    lines = news(data, "zh") + news(data, "de")
    assert [[*prefix, *tokenizer.encode(line), *suffix] for line in lines] == theirs(
        lines
    ).input_ids
