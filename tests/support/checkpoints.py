"""Small models with random weights."""

import random
import shutil
from functools import cache

import numpy as np
from msgspec import structs

from sampan.export import description
from sampan.export.checkpoint import Config, read_config, write_checkpoint
from sampan.infer.text.tokens.spec import TextSpec
from sampan.infer.text.tokens.tokenizers import SentencePieceSpec, SentencePieceTokenizer
from sampan.infer.writing.languages import Language
from sampan.train.recipe import RecurrentSection, Side
from sampan.train.vocabulary import END_ID, START_ID, UNKNOWN_ID, make_vocabulary

LETTERS = "abcdefghijkl"
LIKE_FIREFOX = {"norm": "post", "tied": True, "autoregression": "ssru", "zero_start": True}


def random_lines(count, shortest=1, longest=12, seed=0):
    chance = random.Random(seed)
    lengths = (chance.randint(shortest, longest) for _ in range(count))
    return ["".join(chance.choices(LETTERS, k=length)) for length in lengths]


@cache
def letter_tokenizer():
    return make_vocabulary([LETTERS], Side("en", "characters"), "target").file


def random_recurrent(folder, **settings):
    size = len(SentencePieceTokenizer(letter_tokenizer()))
    return _write(folder, RecurrentSection(width=16, **settings).describe(size, size), seed=0)


def random_checkpoint(folder, seed=0, width=32, norm="pre", tied=False, vocabulary=None, **variant):
    size = len(SentencePieceTokenizer(letter_tokenizer()))
    shape = description.Transformer(
        source_vocabulary=size,
        target_vocabulary=vocabulary or size,
        width=width,
        heads=width // 8,
        head_width=8,
        feed_forward=48,
        encoder_layers=2,
        decoder_layers=2,
        norm_place=norm,
        tied_output=tied,
        embedding_scale=1.5,
        **variant,
    )
    return _write(folder, shape, seed)


def random_variant(checkpoint, folder, changes):
    """A checkpoint whose description is another's with some changes. PyTorch need not run it."""
    shutil.copy(checkpoint / "letters.spm", folder)
    config, chance = read_config(checkpoint), np.random.default_rng(0)
    network = structs.replace(config.network, **changes)
    weights = {
        name: chance.normal(name.endswith("norm.weight"), 0.2, shape)
        for name, shape in network.weight_shapes().items()
    }
    write_checkpoint(folder, structs.replace(config, network=network), weights)
    return folder


def _write(folder, shape, seed):
    import torch  # which takes seconds, and most tests do without

    from sampan.train.networks import build_network

    folder.mkdir(exist_ok=True)
    (folder / "letters.spm").write_bytes(letter_tokenizer())
    text = TextSpec(
        source_languages=[Language("fr")],
        target_languages=[Language("en")],
        source_tokenizer=SentencePieceSpec("letters.spm"),
        target_tokenizer=SentencePieceSpec("letters.spm"),
        source_end_id=END_ID,
        start_id=START_ID,
        end_id=END_ID,
        banned_ids=[UNKNOWN_ID, START_ID],
        max_source_length=24,
        length_ratio=2.0,
    )
    torch.manual_seed(seed)
    network = build_network(config := Config(network=shape, text=text))
    # Noise on everything: a zero bias or a gain of one would hide a weight that is left out.
    weights = {
        name: (weight + 0.2 * torch.randn_like(weight)).numpy()
        for name, weight in network.state_dict().items()
    }
    write_checkpoint(folder, config, weights)
    return folder
