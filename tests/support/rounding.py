"""Run a bundle on onnx's reference evaluator, which rounds to fp16 wherever the graph says so.

onnxruntime's CPU provider computes such nodes in fp32, and so hides an overflow.
"""

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from sampan.infer.engine import runtime


class _Session:
    provider = "reference"

    def __init__(self, path, *settings):
        model = onnx.load(path)
        self.evaluator = ReferenceEvaluator(model)
        self.types = {
            value.name: onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
            for value in model.graph.input
        }


class _Binding:
    def __init__(self, session, in_place=None, to_host=()):
        self.session, self.to_host = session, to_host

    def run(self, integers, state):
        given, evaluator = integers | state, self.session.evaluator
        feeds = {name: np.asarray(given[name], kind) for name, kind in self.session.types.items()}
        with np.errstate(all="ignore"):
            values = dict(zip(evaluator.output_names, evaluator.run(None, feeds), strict=True))
        return values, {name: values.pop(name) for name in self.to_host if name in values}


def really_round(monkeypatch):
    """For the translators that are opened from now on."""
    real = runtime.Binding

    def binding(session, *arguments, **options):
        return (_Binding if isinstance(session, _Session) else real)(session, *arguments, **options)

    monkeypatch.setattr(runtime, "Session", _Session)
    monkeypatch.setattr(runtime, "Binding", binding)
