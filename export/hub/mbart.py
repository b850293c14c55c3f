"""mBART-50."""

from functools import partial

from sampan.export.description import PositionTable
from sampan.export.hub import bart, tokenizers
from sampan.export.hub.repository import CONFIG, Repository, generation_setting, read_special_ids
from sampan.export.model import Model
from sampan.infer.text.tokens.spec import TextSpec
from sampan.infer.text.tokens.tokenizers import SentencePieceSpec, TokenizerSpec
from sampan.infer.writing.languages import Language

# The language tokens follow the last piece in this order, which transformers fixes in its code.
_LANGUAGE_ORDER = (
    "ar_AR cs_CZ de_DE en_XX es_XX et_EE fi_FI fr_XX gu_IN hi_IN it_IT ja_XX kk_KZ ko_KR lt_LT "
    "lv_LV my_MM ne_NP nl_XX ro_RO ru_RU si_LK tr_TR vi_VN zh_CN af_ZA az_AZ bn_IN fa_IR he_IL "
    "hr_HR id_ID ka_GE km_KH mk_MK ml_IN mn_MN mr_IN pl_PL ps_AF pt_XX sv_SE sw_KE ta_IN te_IN "
    "th_TH tl_XX uk_UA ur_PK xh_ZA gl_ES sl_SI"
)
_PIECES = "sentencepiece.bpe.model"


class _MBartConfig(bart.BartConfig, kw_only=True):
    activation_function: str = "gelu"
    scale_embedding: bool = False
    tokenizer_class: str | None = None


def read(repository: Repository) -> Model:
    """Read an mBART-50 model."""
    config = repository.json(CONFIG, _MBartConfig)
    positions = PositionTable(config.max_position_embeddings)
    network = bart.describe(
        repository, config, "pre", positions, output_bias=True, embedding_norm=True
    )
    # The first mBART has the same network, but puts its language tokens elsewhere.
    stated = tokenizers.read_tokenizer_config(repository)
    kind = stated.tokenizer_class or config.tokenizer_class or "MBartTokenizer"
    repository.refuse_if(kind.removesuffix("Fast") != "MBart50Tokenizer", kind)

    spec, files, ids = _vocabulary(repository, config.vocab_size)
    codes = [code for code in _LANGUAGE_ORDER.split() if code in ids]
    repository.refuse_if(not codes, "a tokenizer without language codes")
    # A model that was tuned for one target, such as many-to-one, forces that language's token.
    forced = generation_setting(repository, "forced_bos_token_id", None)
    targets = [code for code in codes if forced in (None, ids[code])]
    repository.refuse_if(not targets, "a forced_bos_token_id that is no language's token")
    text = TextSpec(
        source_languages=[Language(code, source_ids=(ids[code],)) for code in codes],
        target_languages=[Language(code, forced_ids=(ids[code],)) for code in targets],
        source_tokenizer=spec,
        target_tokenizer=spec,
        source_end_id=ids[tokenizers.END],
        tidy_spaces=bool(stated.clean_up_tokenization_spaces),
        **read_special_ids(repository, config.vocab_size, start=2, end=2, pad=1),
        **bart.length_limits(config),
    )
    weights = partial(bart.read_weights, repository, network, trains_bias=False)
    return Model("mBART-50", network, text, files, weights)


def _vocabulary(
    repository: Repository, size: int
) -> tuple[TokenizerSpec, dict[str, bytes], dict[str, int]]:
    """The tokenizer's spec and files, and the ids of its special tokens."""
    if tokenizers.TOKENIZER_JSON in repository.files:
        return tokenizers.json_tokenizer(repository, size)
    tokenizer = SentencePieceSpec(_PIECES).open(lambda name: repository.path(name).read_bytes())
    # fairseq's four special tokens replace SentencePiece's three.
    pieces = ["<s>", "<pad>", tokenizers.END, tokenizers.UNKNOWN, *tokenizer.pieces[3:]]
    table = {piece: token for token, piece in enumerate(pieces)}
    ids = {code: token for token, code in enumerate(_LANGUAGE_ORDER.split(), len(pieces))}
    if max(ids.values()) >= size:
        raise tokenizers.misfit(repository, _PIECES)
    spec, files = tokenizers.mapped_tokenizer(repository, _PIECES, table, "vocab.json")
    return spec, files, ids | {tokenizers.END: table[tokenizers.END]}
