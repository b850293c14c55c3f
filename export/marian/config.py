"""From a Marian model's options to a description, and from its weights' names to Marian's."""

import re
import reprlib
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec

from sampan.export.description import Sinusoids, Transformer
from sampan.infer.errors import SampanError

Options = Mapping[str, Any]  # every scalar is text, as it stands in the YAML

_Size = Annotated[int, msgspec.Meta(ge=1)]
_Depth = Annotated[int, msgspec.Meta(ge=1, le=1000)]

# An option of these families is refused, unless it is read, or harmless, or has an allowed value.
_ARITHMETIC = re.compile(r"type|right-left|ulr|(transformer|output|factors|lemma)-.*")
_HARMLESS = re.compile(r".*-(aan|dropout|guided-alignment|depth-scaling).*|factors-combine")
_OFF = ["false", "0", "", "~", "null", []]  # what is allowed of any option that is not below
_ALLOWED: dict[str, list[Any]] = {
    "type": ["transformer"],
    "transformer-decoder-autoreg": ["self-attention", "rnn"],
    "transformer-ffn-activation": ["relu", "swish"],
    "transformer-ffn-depth": ["2"],
    "transformer-decoder-ffn-depth": ["0", "2"],
    "transformer-attention-mask": ["default"],
    # The letters are steps: dropout, add and norm. Marian's pre-norm is not the usual one, as it
    # leaves self-attention's keys and values out.
    "transformer-preprocess": ["", "d"],
    "transformer-postprocess": ["dan", "an"],
    "transformer-postprocess-emb": ["", "d"],
}
_ALLOWED_WITH_RNN: dict[str, list[Any]] = {"dec-cell": ["ssru"], "layer-normalization": ["false"]}

# Marian's name for each block, and the endings of its linear layers' W and b.
_ATTENTION = {"query": "q", "key": "k", "value": "v", "output": "o"}
_BLOCKS = {
    "self_attention": ("self", _ATTENTION),
    "cross_attention": ("context", _ATTENTION),
    "feed_forward": ("ffn", {"up": "1", "down": "2"}),
    "ssru": ("rnn", {"input": "", "forget": "f"}),
}


class _Config(msgspec.Struct, rename="kebab"):
    dim_emb: _Size
    enc_depth: _Depth
    dec_depth: _Depth
    transformer_heads: _Size
    transformer_dim_ffn: _Size
    transformer_ffn_activation: Literal["relu", "swish"]
    transformer_decoder_dim_ffn: int = 0  # 0 means the encoder's
    transformer_decoder_autoreg: str = "self-attention"
    tied_embeddings: bool = False  # the target's and the output layer
    tied_embeddings_src: bool = False  # the source's and the target's
    tied_embeddings_all: bool = False
    output_omit_bias: bool = False


def describe(
    options: Options, source_vocabulary: int, target_vocabulary: int, name: str
) -> Transformer:
    """The network that a model's options state. `name` is the model's, for messages."""
    _refuse_other_arithmetic(options, name)
    try:
        config = msgspec.convert(options, _Config, strict=False)
    except msgspec.ValidationError as error:
        raise SampanError(f"Cannot use the config in {name}: {error}.") from error
    if config.transformer_decoder_dim_ffn not in (0, config.transformer_dim_ffn):
        raise _unimplemented(name, "a transformer-decoder-dim-ffn that is not the encoder's")
    width, heads = config.dim_emb, config.transformer_heads
    if width % 2 or width % heads:
        raise _unimplemented(name, "a dim-emb that is odd, or no multiple of transformer-heads")
    return Transformer(
        source_vocabulary=source_vocabulary,
        target_vocabulary=target_vocabulary,
        width=width,
        heads=heads,
        head_width=width // heads,
        feed_forward=config.transformer_dim_ffn,
        encoder_layers=config.enc_depth,
        decoder_layers=config.dec_depth,
        norm_place="post",
        norm_epsilon=1e-6,
        tied_output=config.tied_embeddings or config.tied_embeddings_all,
        shared_embedding=config.tied_embeddings_src or config.tied_embeddings_all,
        embedding_scale=width**0.5,
        positions=Sinusoids(endpoint=True),
        activation="relu" if config.transformer_ffn_activation == "relu" else "silu",
        output_bias=not config.output_omit_bias,
        autoregression="ssru" if config.transformer_decoder_autoreg == "rnn" else "self_attention",
        zero_start=True,
    )


def stored_names(network: Transformer) -> dict[str, str]:
    """Marian's name for each of the network's weights."""
    return {name: _stored_name(name, network) for name in network.weight_shapes()}


def _stored_name(name: str, network: Transformer) -> str:
    match name.split("."):
        case [stack, "embedding", _]:
            return "Wemb" if network.shared_embedding else f"{stack}_Wemb"
        case ["output", kind]:
            return "decoder_ff_logit_out_" + ("W" if kind == "weight" else "b")
        case [stack, "layers", layer, block, part, kind]:
            block_name, endings = _BLOCKS[block]
            prefix = f"{stack}_l{int(layer) + 1}_{block_name}"
            if part != "norm":
                return f"{prefix}_{'W' if kind == 'weight' else 'b'}{endings[part]}"
            after = "Wo" if block.endswith("attention") else "ffn"
            return f"{prefix}_{after}_ln_{'scale' if kind == 'weight' else 'bias'}"
    raise AssertionError(name)


def _refuse_other_arithmetic(options: Options, name: str) -> None:
    """An option that Sampan has never heard of may change the result, so it must be off."""
    allowed = _ALLOWED
    if options.get("transformer-decoder-autoreg") == "rnn":
        allowed = _ALLOWED | _ALLOWED_WITH_RNN
    for option, value in options.items():
        is_read = option in _Config.__struct_encode_fields__
        must_be_off = _ARITHMETIC.fullmatch(option) and not (is_read or _HARMLESS.fullmatch(option))
        if (option in allowed or must_be_off) and value not in allowed.get(option, _OFF):
            raise _unimplemented(name, f"{option}: {reprlib.repr(value)}")


def _unimplemented(name: str, option: str) -> SampanError:
    return SampanError(f"{name} uses {option}, which Sampan does not implement.")
