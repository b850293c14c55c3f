"""T5, with its gated and untied successors such as FLAN-T5."""

import re
from collections.abc import Mapping
from functools import partial
from typing import Any

import msgspec

from sampan.export.description import RelativeBias, Transformer
from sampan.export.hub import tokenizers
from sampan.export.hub.repository import CONFIG, Repository, Size, read_activation, read_special_ids
from sampan.export.hub.weights import (
    are_equal,
    read_tensors,
    stored_names,
    take_tied,
    warn_of_untied_output,
)
from sampan.export.model import Model, Weights
from sampan.infer.errors import SampanError
from sampan.infer.text.tokens.spec import TextSpec
from sampan.infer.text.tokens.tokenizers import SentencePieceSpec, TokenizerSpec
from sampan.infer.writing.languages import Language

_RENAMES = [
    (r"^(en|de)coder\.norm", r"\1coder.final_layer_norm"),
    (r"position_bias", "block.0.layer.0.SelfAttention.relative_attention_bias"),
    (r"\.layers\.", ".block."),
    (r"self_attention", "layer.0.SelfAttention"),
    (r"cross_attention", "layer.1.EncDecAttention"),
    (r"^(encoder.*)feed_forward", r"\1layer.1.DenseReluDense"),
    (r"^(decoder.*)feed_forward", r"\1layer.2.DenseReluDense"),
    (r"\w+\.norm\.", "layer_norm."),
    (r"\.(q(?=uery)|k(?=ey)|v(?=alue)|o(?=utput))[a-z]+\.", r".\1."),
    (r"\.gate\.", ".wi_0."),
    (r"\.down\.", ".wo."),
]
_EMBEDDINGS = ["shared.weight", "encoder.embed_tokens.weight", "decoder.embed_tokens.weight"]
_OUTPUT = "lm_head.weight"
# The first T5 files hold this, and no implementation reads it.
_UNUSED = "decoder.block.0.layer.1.EncDecAttention.relative_attention_bias.weight"

# transformers splits T5's input this way, whatever `tokenizer.json` says.
_PRE_TOKENIZER = {
    "type": "Sequence",
    "pretokenizers": [
        {"type": "WhitespaceSplit"},
        {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": True},
    ],
}


class _T5Config(msgspec.Struct):
    vocab_size: Size = 32128
    d_model: Size = 512
    d_kv: Size = 64
    d_ff: Size = 2048
    num_heads: Size = 8
    num_layers: Size = 6
    num_decoder_layers: Size | None = None
    relative_attention_num_buckets: Size = 32
    relative_attention_max_distance: Size = 128
    layer_norm_epsilon: float = 1e-6
    feed_forward_proj: str = "relu"
    dense_act_fn: str | None = None
    tie_word_embeddings: bool = True
    scale_decoder_outputs: bool | None = None
    n_positions: Size = 512
    task_specific_params: dict[str, Any] | None = None


def read(repository: Repository) -> Model:
    """Read a T5 model."""
    config = repository.json(CONFIG, _T5Config)
    network = _describe(repository, config)

    spec: TokenizerSpec
    if tokenizers.TOKENIZER_JSON in repository.files:
        spec, files, specials = tokenizers.json_tokenizer(
            repository, config.vocab_size, pre_tokenizer=_PRE_TOKENIZER
        )
        end_id = specials[tokenizers.END]
    else:
        tokenizers.refuse_added_words(repository)
        spec, end_id = SentencePieceSpec("spiece.model"), 1
        files = {spec.file: repository.path(spec.file).read_bytes()}

    tokenizer = spec.open(files.__getitem__)
    targets = [
        Language(target, source_ids=tuple(tokenizer.encode(prefix)), only_from=source)
        for (source, target), prefix in _tasks(repository, config).items()
    ]
    stated = tokenizers.read_tokenizer_config(repository)
    text = TextSpec(
        source_languages=[Language(code) for code in sorted({str(t.only_from) for t in targets})],
        target_languages=targets,
        source_tokenizer=spec,
        target_tokenizer=spec,
        source_end_id=end_id,
        max_source_length=config.n_positions,
        length_ratio=2.0,
        tidy_spaces=bool(stated.clean_up_tokenization_spaces),
        **read_special_ids(repository, config.vocab_size, start=0, end=1, pad=0),
    )
    weights = partial(_read_weights, repository, network, config.tie_word_embeddings)
    return Model("T5", network, text, files, weights)


def _describe(repository: Repository, config: _T5Config) -> Transformer:
    kind = config.feed_forward_proj
    function = "gelu_new" if kind == "gated-gelu" else kind.removeprefix("gated-")
    # Only the first T5 ties its output, and only it scales. Newer configs say so in either way.
    scaled = config.scale_decoder_outputs
    scaled = config.tie_word_embeddings if scaled is None else scaled
    return Transformer(
        source_vocabulary=config.vocab_size,
        target_vocabulary=config.vocab_size,
        width=config.d_model,
        heads=config.num_heads,
        head_width=config.d_kv,
        feed_forward=config.d_ff,
        encoder_layers=config.num_layers,
        decoder_layers=config.num_decoder_layers or config.num_layers,
        norm_place="pre",
        tied_output=scaled and config.tie_word_embeddings,
        shared_embedding=True,
        embedding_scale=1.0,
        positions=RelativeBias(
            config.relative_attention_num_buckets, config.relative_attention_max_distance
        ),
        norm_kind="rms",
        norm_epsilon=config.layer_norm_epsilon,
        activation=read_activation(repository, config.dense_act_fn or function),
        gated=kind.startswith("gated-"),
        biases=False,
        output_bias=False,
        scaled_attention=False,
        output_scale=config.d_model**-0.5 if scaled else 1.0,
    )


def _tasks(repository: Repository, config: _T5Config) -> Mapping[tuple[str, str], str]:
    """The prefix for each pair of languages."""
    tasks = {
        (match[1], match[2]): str(task.get("prefix", ""))
        for name, task in (config.task_specific_params or {}).items()
        if (match := re.fullmatch(r"translation_(\w+)_to_(\w+)", name)) and isinstance(task, dict)
    }
    if not tasks:
        raise SampanError(
            f"{repository.name} names no translation task. In a copy of it, add one to "
            'config.json: "task_specific_params": {"translation_en_to_de": {"prefix": "..."}}'
        )
    return tasks


def _read_weights(repository: Repository, network: Transformer, may_be_tied: bool) -> Weights:
    tensors = read_tensors(repository)
    tensors.pop(_UNUSED, None)
    names = stored_names(network, [*_RENAMES, (r"\.up\.", ".wi_1." if network.gated else ".wi.")])
    embedding = take_tied(tensors, _EMBEDDINGS)
    names |= dict.fromkeys(("encoder.embedding.weight", "decoder.embedding.weight"), embedding)

    # transformers 5 says "tied" of every T5, so a stored output layer counts wherever it differs.
    if {_OUTPUT, embedding} <= tensors.keys() and are_equal(tensors[_OUTPUT], tensors[embedding]):
        del tensors[_OUTPUT]
        may_be_tied = True
    elif _OUTPUT in tensors and network.tied_output:
        warn_of_untied_output(repository, f"{_OUTPUT}, as transformers does")
    names["output.weight"] = embedding if may_be_tied and _OUTPUT not in tensors else _OUTPUT
    return Weights(network, tensors, names)
