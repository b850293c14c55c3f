"""What each precision computes with."""

from sampan.export.graphs.arithmetic import Float32
from sampan.export.graphs.attention import Attention, Int8Attention
from sampan.export.graphs.float16 import Float16
from sampan.export.graphs.int8 import Int8
from sampan.infer.options import Precision

ARITHMETIC: dict[Precision, type[Float32]] = {"fp32": Float32, "fp16": Float16, "int8": Int8}
DECODER_ATTENTION: dict[Precision, type[Attention]] = {
    "fp32": Attention,
    "fp16": Attention,
    "int8": Int8Attention,
}
