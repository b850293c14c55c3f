"""Every family against transformers: ids, logits, greedy and beam output."""

from collections import Counter

import numpy as np
import pytest
import torch

from sampan.export.description import RelativeBias
from sampan.infer import SearchOptions
from sampan.infer.engine.search import beam_search
from sampan.models import load
from tests.support import hub_models
from tests.support.backends import forced_log_probs
from tests.support.hub_models import SENTENCES

FAMILIES = {
    "marian": (hub_models.marian, {}),
    "marian-separate": (hub_models.marian, {"separate": True, "activation": "gelu"}),
    "marian-untied": (hub_models.marian, {"tied": False, "scale_embedding": False}),
    "m2m100": (hub_models.m2m100, {}),
    "nllb": (hub_models.nllb, {}),
    "nllb-legacy": (hub_models.nllb, {"legacy": True}),
    "mbart": (hub_models.mbart, {}),
    "t5": (hub_models.t5, {}),
    "t5-untied": (hub_models.t5, {"tied": False}),
    "t5-gated-tied": (hub_models.t5, {"kind": "gated-silu"}),
    "t5-gated-untied": (hub_models.t5, {"kind": "gated-gelu", "tied": False}),
}


@pytest.fixture(scope="module", params=FAMILIES)
def built(request, tmp_path_factory):
    build, options = FAMILIES[request.param]
    folder = tmp_path_factory.mktemp(request.param)
    family = hub_models.saved(build, folder, **options)
    return family, load(folder, precision="fp32", **family.languages), folder


def their_inputs(family, lines):
    return family.tokenizer([family.prefix + s for s in lines], padding=True, return_tensors="pt")


def our_inputs(translator, lines):
    return [list(translator.codec.encode(line)[0]) for line in lines]


def test_ids(built):
    family, translator, _ = built
    lines = [*SENTENCES, "Ｔｈｅ  lamp\tis ☃☃ on", "他姓𠮷。"]
    expected = [family.tokenizer(family.prefix + line).input_ids for line in lines]
    assert our_inputs(translator, lines) == expected
    assert translator.codec.framing.forced == family.forced


def test_special_tokens_in_the_input_are_text(built):
    family, translator, _ = built
    line = ">>cmn_Hant<< a</s> <pad> <s> __zh__ zho_Hans <extra_id_0> </s>"
    ids = translator.codec.source_tokenizer.encode(line)
    special = set(family.tokenizer.all_special_ids) - {family.tokenizer.unk_token_id}
    special |= {i for t in translator.manifest.text.target_languages for i in t.forced_ids}
    assert not special & set(ids)
    assert len(ids) > 25


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 2e-5), ("int8", 0.15)])
def test_logits(built, precision, tolerance):
    family, _, folder = built
    translator = load(folder, precision=precision, **family.languages)
    size, config = translator.backend.vocabulary_size, family.model.config
    targets = np.random.default_rng(0).integers(4, size - 1, size=(len(SENTENCES), 40))
    targets[:, 0] = translator.codec.framing.start
    assert targets[0, 0] == config.decoder_start_token_id

    with torch.no_grad():
        inputs = their_inputs(family, SENTENCES)
        logits = family.model(**inputs, decoder_input_ids=torch.tensor(targets)).logits
    logits[..., config.pad_token_id] = -torch.inf  # banned before the softmax
    found = forced_log_probs(translator.backend, our_inputs(translator, SENTENCES), targets)
    assert (found[..., config.pad_token_id] < -1000).all()
    errors = np.delete(found - logits.log_softmax(-1).numpy(), config.pad_token_id, axis=2)
    assert np.abs(errors).mean() < tolerance
    assert np.abs(errors).max() < 20 * tolerance


def test_scores(built):
    family, translator, _ = built
    codec, translations = translator.codec, SENTENCES[::-1]
    start, end, forced = codec.framing
    results = translator.score(SENTENCES, translations)
    for source, translation, result in zip(SENTENCES, translations, results, strict=True):
        tokens = torch.tensor([start, *forced, *codec.encode_translation(translation), end])
        with torch.no_grad():
            inputs = their_inputs(family, [source])
            logits = family.model(**inputs, decoder_input_ids=tokens[None, :-1]).logits[0]
        logits[:, family.model.config.pad_token_id] = -torch.inf
        log_probs = logits.log_softmax(-1).gather(1, tokens[1:, None])
        assert result.score == pytest.approx(
            log_probs[len(forced) :].sum().item() / len(logits), abs=1e-3
        )


@pytest.mark.parametrize("beam_size", [1, 4])
def test_generate(built, beam_size):
    family, translator, _ = built
    framing, sources, cap = translator.codec.framing, our_inputs(translator, SENTENCES), 18
    options = SearchOptions(beam_size=beam_size, prune=False)

    def search():
        return beam_search(translator.backend, sources, [cap] * len(sources), framing, options)

    # Random weights hardly ever end a sentence, so a token that they do write takes that part.
    written = Counter(t for best in search() for t in best.tokens[1:] if t not in family.forced)
    framing = framing._replace(end=written.most_common(1)[0][0])
    found = search()
    assert not all(best.capped for best in found)

    def renormalise_then_bar_a_first_end(ids, scores):
        scores = scores.log_softmax(-1)
        if ids.shape[1] == 1 + len(family.forced):
            scores[:, framing.end] = -torch.inf
        return scores

    expected = family.model.generate(
        **their_inputs(family, SENTENCES),
        **({"num_beams": beam_size, "early_stopping": True} if beam_size > 1 else {}),
        max_new_tokens=cap + len(family.forced),
        eos_token_id=framing.end,
        forced_bos_token_id=family.forced[0] if family.forced else None,
        forced_eos_token_id=None,
        suppress_tokens=[family.model.config.pad_token_id],
        logits_processor=[renormalise_then_bar_a_first_end],
    )
    for ours, theirs in zip(found, expected[:, 1 + len(family.forced) :].tolist(), strict=True):
        assert ours.tokens == theirs[: [*theirs, framing.end].index(framing.end)]


def test_detokenising(built):
    family, translator, _ = built
    for line in [*SENTENCES, "The lamp , is ☃ on ."]:
        ids = family.tokenizer(text_target=line).input_ids
        expected = family.tokenizer.decode(ids, skip_special_tokens=True).removeprefix("__zh__")
        assert translator.codec.decode(ids).split() == expected.split()


@pytest.mark.parametrize(("buckets", "distance"), [(32, 128), (8, 16), (64, 256), (32, 100)])
def test_t5_buckets_at_every_distance(buckets, distance):
    from transformers.models.t5.modeling_t5 import T5Attention

    offsets, scheme = np.arange(-1100, 1100), RelativeBias(buckets, distance)

    def theirs(two_sided):
        arguments = torch.tensor(offsets), two_sided, buckets, distance
        return T5Attention._relative_position_bucket(*arguments).tolist()

    assert scheme.two_sided(offsets).tolist() == theirs(True)
    assert scheme.one_sided(np.maximum(-offsets, 0)).tolist() == theirs(False)
