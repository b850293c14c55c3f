"""What each precision computes with."""

from sampan.export.description import Network, Transformer
from sampan.export.graphs.arithmetic import Float32
from sampan.export.graphs.attention import Attention, FoldedAttention, FusedAttention, Int8Attention
from sampan.export.graphs.cache import AppendOnlyCache, Cache
from sampan.export.graphs.float16 import Float16, MixedFloat16
from sampan.export.graphs.int8 import Int8
from sampan.infer.engine.graphs import MOST_FOLDED_HEADS
from sampan.infer.options import Precision


def choose_arithmetic(precision: Precision, network: Network) -> type[Float32]:
    """The embeddings, norms and linear layers of a network in this precision."""
    if precision != "fp16":
        return Int8 if precision == "int8" else Float32
    is_like_t5 = (
        isinstance(network, Transformer)
        and (network.norm_kind, network.norm_place) == ("rms", "pre")
        and network.ends_with_norm
    )
    return MixedFloat16 if is_like_t5 else Float16


def choose_attention(
    precision: Precision, cache: type[Cache], heads: int
) -> tuple[type[Attention], type[Attention]]:
    """The encoder's attention and the decoder's."""
    if precision == "int8":
        return Attention, Int8Attention  # the encoder reads its keys only once
    if precision == "fp16" and cache is AppendOnlyCache:  # a standalone graph is for the CPU
        return FusedAttention, FoldedAttention if heads <= MOST_FOLDED_HEADS else FusedAttention
    return Attention, Attention
