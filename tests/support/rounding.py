"""Run a bundle on onnx's reference evaluator, which rounds to fp16 wherever the graph says so.

onnxruntime's CPU provider computes such nodes in fp32, and so hides an overflow.
"""

import numpy as np
import onnx
import torch
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from sampan.infer.engine import runtime
from sampan.infer.engine.session import SessionSettings

REAL_SESSION = runtime.Session


class _Contrib(OpRun):
    """One of onnxruntime's own operators, as on CUDA: fp32 inside, and rounded outputs."""

    op_domain = "com.microsoft"


class SkipLayerNormalization(_Contrib):
    def _run(self, x, skip, gain, shift, bias=0, epsilon=None):
        total = x + skip + bias
        centred = total - total.mean(-1, np.float32, keepdims=True)
        return (_unit_rms(centred, epsilon) * gain + shift).astype(x.dtype), x, x, total


class SkipSimplifiedLayerNormalization(_Contrib):
    def _run(self, x, skip, gain, bias=0, epsilon=None):
        total = x + skip + bias
        return (_unit_rms(total.astype(np.float32), epsilon) * gain).astype(x.dtype), x, x, total


class BiasGelu(_Contrib):
    def _run(self, x, bias):
        return (torch.nn.functional.gelu(torch.from_numpy(x + bias)).numpy(),)


class FastGelu(_Contrib):
    def _run(self, x, bias):
        return (torch.nn.functional.gelu(torch.from_numpy(x + bias), approximate="tanh").numpy(),)


def _unit_rms(x, epsilon):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + epsilon)


class _Session:
    provider = "reference"

    def __init__(self, path, *settings):
        model = onnx.load(path)
        self.evaluator = ReferenceEvaluator(model, new_ops=_Contrib.__subclasses__())
        self.types = {
            value.name: onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
            for value in model.graph.input
        }
        real = REAL_SESSION(path, SessionSettings(brief=True))
        self.inputs, self.outputs = real.inputs, real.outputs

    def usable(self):
        return self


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
