"""The arithmetic of each precision."""

from sampan.export.graphs.arithmetic import Float32
from sampan.export.graphs.int8 import Int8
from sampan.infer.options import Precision

ARITHMETIC: dict[Precision, type[Float32]] = {"fp32": Float32, "int8": Int8}
