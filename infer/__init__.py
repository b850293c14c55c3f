"""Run a bundle. Nothing here imports torch or onnx, or touches the network."""

from sampan.infer.errors import SampanError
from sampan.infer.options import Options, SearchOptions
from sampan.infer.results import Candidate, Detection, Flag, Link, Translation
from sampan.infer.text.detection import detect
from sampan.infer.translator import Translator

__all__ = [
    "Candidate",
    "Detection",
    "Flag",
    "Link",
    "Options",
    "SampanError",
    "SearchOptions",
    "Translation",
    "Translator",
    "detect",
]
