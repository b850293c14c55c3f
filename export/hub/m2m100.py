"""M2M100 and NLLB: one network, with two tokenizers."""

import re
from functools import partial
from typing import NamedTuple

from sampan.export.description import Sinusoids
from sampan.export.hub import bart, tokenizers
from sampan.export.hub.repository import CONFIG, Repository, read_special_ids
from sampan.export.model import Model
from sampan.infer.text.tokens.spec import TextSpec
from sampan.infer.text.tokens.tokenizers import TokenizerSpec
from sampan.infer.writing.languages import Language

# M2M100's language tokens follow `vocab.json` in this order, which no file of the model states.
_LANGUAGE_ORDERS = {
    "m2m100": (
        "af am ar ast az ba be bg bn br bs ca ceb cs cy da de el en es et fa ff fi fr fy ga gd gl "
        "gu ha he hi hr ht hu hy id ig ilo is it ja jv ka kk km kn ko lb lg ln lo lt lv mg mk ml "
        "mn mr ms my ne nl no ns oc or pa pl ps pt ro ru sd si sk sl so sq sr ss su sv sw ta th "
        "tl tn tr uk ur uz vi wo xh yi yo zh zu"
    ),
    "wmt21": "en ha is ja cs ru zh de",
}


class _M2M100Config(bart.BartConfig, kw_only=True):
    activation_function: str = "relu"
    scale_embedding: bool = True
    pad_token_id: int = 1
    tokenizer_class: str | None = None


class _Vocabulary(NamedTuple):
    tokenizer: TokenizerSpec
    files: dict[str, bytes]
    end_id: int
    language_ids: dict[str, int]


def read(repository: Repository) -> Model:
    """Read an M2M100 or NLLB model."""
    config = repository.json(CONFIG, _M2M100Config)
    positions = Sinusoids(first=config.pad_token_id + 1, endpoint=True)
    network = bart.describe(repository, config, "pre", positions, output_bias=False)

    stated = tokenizers.read_tokenizer_config(repository)
    kind = (stated.tokenizer_class or config.tokenizer_class or "").removesuffix("Fast")
    repository.refuse_if(kind not in ("", "M2M100Tokenizer", "NllbTokenizer"), kind)
    is_nllb = kind == "NllbTokenizer" or "vocab.json" not in repository.files
    vocabulary = (
        _nllb_vocabulary(repository, config.vocab_size)
        if is_nllb
        else _m2m100_vocabulary(repository, config.vocab_size, stated.language_codes)
    )
    languages = vocabulary.language_ids.items()
    repository.refuse_if(not languages, "a tokenizer without language codes")
    language_last = is_nllb and stated.legacy_behaviour
    text = TextSpec(
        source_languages=[
            Language(code, closing_ids=(i,)) if language_last else Language(code, source_ids=(i,))
            for code, i in languages
        ],
        target_languages=[Language(code, forced_ids=(i,)) for code, i in languages],
        source_tokenizer=vocabulary.tokenizer,
        target_tokenizer=vocabulary.tokenizer,
        source_end_id=vocabulary.end_id,
        tidy_spaces=not is_nllb and bool(stated.clean_up_tokenization_spaces),
        **read_special_ids(repository, config.vocab_size, start=2, end=2, pad=1),
        **bart.length_limits(config),
    )
    weights = partial(bart.read_weights, repository, network)
    return Model("NLLB" if is_nllb else "M2M100", network, text, vocabulary.files, weights)


def _m2m100_vocabulary(repository: Repository, size: int, order: str) -> _Vocabulary:
    repository.refuse_if(order not in _LANGUAGE_ORDERS, f"language_codes={order}")
    codes = _LANGUAGE_ORDERS[order].split()
    table = tokenizers.read_table(repository, "vocab.json", size - len(codes))
    spec, files = tokenizers.mapped_tokenizer(
        repository, "sentencepiece.bpe.model", table, "vocab.json"
    )
    ids = {code: token for token, code in enumerate(codes, len(table))}
    return _Vocabulary(spec, files, table[tokenizers.END], ids)


def _nllb_vocabulary(repository: Repository, size: int) -> _Vocabulary:
    spec, files, specials = tokenizers.json_tokenizer(repository, size)
    ids = {code: i for code, i in specials.items() if re.fullmatch(r"[a-z]+_[A-Z][a-z]{3}", code)}
    return _Vocabulary(spec, files, specials[tokenizers.END], ids)
