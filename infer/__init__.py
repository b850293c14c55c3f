"""Run a bundle. Nothing here imports torch or onnx, or touches the network."""

from sampan.infer.errors import SampanError
from sampan.infer.options import Options, SearchOptions
from sampan.infer.results import Candidate, Flag, Link, Translation
from sampan.infer.translator import Translator

__all__ = [
    "Candidate",
    "Flag",
    "Link",
    "Options",
    "SampanError",
    "SearchOptions",
    "Translation",
    "Translator",
]
