"""CTranslate2's `TransformerSpec` as the description's Transformer, with its weights."""

import re
from collections.abc import Callable
from itertools import count
from typing import TypeVar

import numpy as np

from sampan.export.ctranslate2.variables import Variables, is_flag
from sampan.export.description import Activation, PositionTable, Sinusoids, Transformer
from sampan.export.hub.repository import ModelFiles
from sampan.export.model import Weights
from sampan.export.tensors import StoredTensor

T = TypeVar("T")

MOST_POSITIONS = 1024  # OpenNMT stores 5,000, far more than a sentence needs

_STACKS = ("encoder", "decoder")
_REVISIONS = range(2, 8)
_HEADS = {"TransformerSpec": 8, "TransformerBase": 8, "TransformerBig": 16}  # unless it is stated
_ACTIVATIONS: dict[float, Activation] = {0: "relu", 1: "gelu_tanh", 2: "silu", 3: "gelu"}
# From the description's names. A fused layer's name ends with a part's number, and their count.
_RENAMES = [
    (r"^output\.", "decoder.projection."),
    (r"layers\.", "layer_"),
    (r"embedding\.norm", "layernorm_embedding"),
    (r"\.embedding\.", ".embeddings."),
    (r"positions\.weight", "position_encodings.encodings"),
    (r"\.norm\.", ".layer_norm."),
    (r"(norm\w*)\.weight", r"\1.gamma"),
    (r"(norm\w*)\.bias", r"\1.beta"),
    (r"self_attention\.query\.(\w+)", r"self_attention.linear_0.\1 0 3"),
    (r"self_attention\.key\.(\w+)", r"self_attention.linear_0.\1 1 3"),
    (r"self_attention\.value\.(\w+)", r"self_attention.linear_0.\1 2 3"),
    (r"self_attention\.output", "self_attention.linear_1"),
    (r"cross_attention\.query", "attention.linear_0"),
    (r"cross_attention\.key\.(\w+)", r"attention.linear_1.\1 0 2"),
    (r"cross_attention\.value\.(\w+)", r"attention.linear_1.\1 1 2"),
    (r"cross_attention\.output", "attention.linear_2"),
    (r"cross_attention", "attention"),
    (r"feed_forward\.gate", "ffn.linear_0"),
    (r"feed_forward\.down", "ffn.linear_1"),
    (r"feed_forward\.(?!up)", "ffn."),
    (r"\.", "/"),
]
# These change no arithmetic, or only repeat what the weights show.
_IRRELEVANT = re.compile(
    r"(\w+/)?(alignment_layer|alignment_heads|embeddings_merge|layernorm_embedding)"
)


def read_network(
    files: ModelFiles, variables: Variables, norm_epsilon: float | None
) -> tuple[Transformer, Weights]:
    """The network that the variables hold. Any that it has no place for is refused by name."""
    _, spec, revision = variables.header
    files.refuse_if(spec not in _HEADS, f"CTranslate2's {spec}")
    files.refuse_if(revision not in _REVISIONS, f"revision {revision} of CTranslate2's {spec}")
    network = _describe(files, variables, norm_epsilon)
    tensors, names = _tensors(variables, network)
    for name in variables.untaken():
        files.refuse_if(not _IRRELEVANT.fullmatch(name), name)
    for name, shape in network.weight_shapes().items():
        if (found := tensors[names[name]].shape) != shape:
            raise variables.damaged(f"{name} is {list(found)}, where {list(shape)} would fit")
    return network, Weights(network, tensors, names)


def _describe(files: ModelFiles, variables: Variables, norm_epsilon: float | None) -> Transformer:
    def common(what: str, value_of: Callable[[str], T]) -> T:
        """The description has one value for both stacks."""
        encoder, decoder = map(value_of, _STACKS)
        files.refuse_if(encoder != decoder, f"an encoder and a decoder that differ in {what}")
        return encoder

    def option(name: str, default: float) -> float:
        """Revisions before 5 have one for the whole model."""
        return common(name, lambda s: variables.number(f"{s}/{name}", name, default=default))

    def has(name: str) -> bool:
        return common(name, lambda stack: f"{stack}/{name}" in variables)

    def shape(name: str) -> tuple[int, int]:
        return common(name, lambda stack: variables.matrix_shape(f"{stack}/{name}"))

    source, target = _embedding(variables, "encoder"), _embedding(variables, "decoder")
    width, inner = shape("layer_0/self_attention/linear_1/weight")
    heads = int(option("num_heads", _HEADS[variables.header.spec]))
    if heads < 1 or inner % heads or width % 2:
        raise variables.damaged(f"{heads} heads do not fit a width of {inner}")
    activation = option("activation", 0)
    files.refuse_if(activation not in _ACTIVATIONS, f"CTranslate2's activation {activation:g}")
    is_rms = not has("layer_0/ffn/layer_norm/beta")
    if norm_epsilon is None:
        norm_epsilon = 1e-6 if is_rms else 1e-5

    positions: Sinusoids | PositionTable = Sinusoids(first=1, endpoint=True)
    if has("position_encodings/encodings"):  # learnt, or sinusoids in the trainer's own order
        tables = (variables.matrix_shape(f"{s}/position_encodings/encodings") for s in _STACKS)
        positions = PositionTable(min(MOST_POSITIONS, *(length for length, _ in tables)))

    return Transformer(
        source_vocabulary=variables.matrix_shape(source)[0],
        target_vocabulary=variables.matrix_shape(target)[0],
        width=width,
        heads=heads,
        head_width=inner // heads,
        feed_forward=shape("layer_0/ffn/linear_0/weight")[0],
        encoder_layers=_layers(variables, "encoder"),
        decoder_layers=_layers(variables, "decoder"),
        norm_place="pre" if option("pre_norm", 1) else "post",
        tied_output=variables.original("decoder/projection/weight") == variables.original(target),
        shared_embedding=variables.original(source) == variables.original(target),
        embedding_scale=common("scale_embeddings", lambda s: _scale(variables, s, width)),
        positions=positions,
        embedding_norm=has("layernorm_embedding/gamma"),
        final_norm=has("layer_norm/gamma"),
        norm_kind="rms" if is_rms else "layer",
        norm_epsilon=norm_epsilon,
        activation=_ACTIVATIONS[activation],
        gated=has("layer_0/ffn/linear_0_noact/weight"),
        output_bias="decoder/projection/bias" in variables,
        output_scale=variables.number("decoder/scale_outputs", default=1),
        zero_start=bool(variables.number("decoder/start_from_zero_embedding", default=0)),
    )


def _embedding(variables: Variables, stack: str) -> str:
    """The name of a stack's table. Later revisions number the source's, for its features."""
    numbered = f"{stack}/embeddings_0/weight"
    return numbered if numbered in variables else f"{stack}/embeddings/weight"


def _layers(variables: Variables, stack: str) -> int:
    return next(n for n in count() if f"{stack}/layer_{n}/ffn/linear_0/weight" not in variables)


def _scale(variables: Variables, stack: str, width: int) -> float:
    """What multiplies the embeddings. It is stored as a number, or as a flag for the usual one."""
    older = _embedding(variables, stack).replace("weight", "multiply_by_sqrt_depth")
    names = [name for name in (f"{stack}/scale_embeddings", older) if name in variables]
    value = variables.number(*names, default=1)
    if names and not is_flag(variables.take(names[0])):
        return value
    return float(np.sqrt(width)) if value else 1.0


def _tensors(
    variables: Variables, network: Transformer
) -> tuple[dict[str, StoredTensor], dict[str, str]]:
    """The tensors by their stored names, and the stored name of each of the network's weights."""
    renames = [
        *_RENAMES,
        ("feed_forward/up", "ffn/linear_0_noact" if network.gated else "ffn/linear_0"),
        ("encoder/embeddings/weight", _embedding(variables, "encoder")),
    ]
    tensors, names = {}, {}
    for name, shape in network.weight_shapes().items():
        renamed = name
        for pattern, replacement in renames:
            renamed = re.sub(pattern, replacement, renamed)
        variable, *part = renamed.split()
        # Only embeddings are shared: other variables may be equal by chance.
        names[name] = variables.original(variable) if ".embedding.weight" in name else name
        if variable.endswith("/bias") and variable not in variables:  # each layer may lack its own
            tensor = StoredTensor(shape, np.zeros(shape, np.float32).copy)
        else:
            tensor = variables.tensor(variable, *map(int, part))
        tensors[names[name]] = _first_rows(tensor, shape[0]) if ".positions." in name else tensor
    if network.tied_output:
        variables.take("decoder/projection/weight")
    return tensors, names


def _first_rows(table: StoredTensor, rows: int) -> StoredTensor:
    return StoredTensor((rows, *table.shape[1:]), lambda: table.read()[:rows])
