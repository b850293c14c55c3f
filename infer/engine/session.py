"""One graph on one device. This is the only module that imports onnxruntime."""

import os
import sys
from collections.abc import Collection, Mapping
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sampan.infer.engine.devices import CPU, Device
from sampan.infer.errors import SampanError

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read at import
import onnxruntime as ort

OnDevice: TypeAlias = ort.OrtValue

_CUDA = "CUDAExecutionProvider"
# On the CPU this fusion runs several times slower than the Add and the norm it replaces.
_SLOW_FUSIONS = ["SkipLayerNormFusion"]


class Session:
    """Several threads may run it at once, each on one core, over one copy of the weights."""

    def __init__(self, path: Path, device: Device) -> None:
        self.device = device
        options = ort.SessionOptions()
        options.intra_op_num_threads = 1
        options.enable_mem_pattern = False  # shapes never repeat
        options.log_severity_level = 3
        providers: list[Any] = ["CPUExecutionProvider"]
        if device != CPU:
            _preload_cuda_libraries()
            providers.insert(0, (_CUDA, {"device_id": device.number, "use_tf32": 0}))
        try:
            self._session = ort.InferenceSession(
                path, options, providers, enable_fallback=0, disabled_optimizers=_SLOW_FUSIONS
            )
        except Exception as error:  # onnxruntime's exceptions share no other base
            raise SampanError(
                f"onnxruntime {ort.__version__} cannot load {path} on {device}: {error}"
            ) from error
        if device != CPU and _CUDA not in self._session.get_providers():
            raise SampanError(
                "onnxruntime cannot load CUDA's libraries. In Sampan's source folder, run "
                "pip install '.[cuda]', or use --device cpu."
            )
        self._inputs = {
            value.name: np.int32 if value.type == "tensor(int32)" else np.int64
            for value in self._session.get_inputs()
        }
        self._outputs = [value.name for value in self._session.get_outputs()]

    def run(
        self,
        integers: Mapping[str, ArrayLike],
        state: Mapping[str, OnDevice],
        in_place: Mapping[str, OnDevice] | None = None,
        to_host: Collection[str] = (),
    ) -> tuple[dict[str, OnDevice], dict[str, NDArray[Any]]]:
        """Feed the inputs that the graph declares, and return outputs on the device and the host.

        An output named in `in_place` is written over the value given there.
        """
        # A fresh binding: a used one would overwrite the outputs of its last run.
        binding = self._session.io_binding()
        for name, integer_type in self._inputs.items():
            if name in state:
                binding.bind_ortvalue_input(name, state[name])
            else:
                binding.bind_cpu_input(name, np.asarray(integers[name], integer_type, order="C"))
        for name in self._outputs:
            if in_place and name in in_place:
                binding.bind_ortvalue_output(name, in_place[name])
            else:
                binding.bind_output(name, *(CPU if name in to_host else self.device))
        try:
            self._session.run_with_iobinding(binding)
        except RuntimeError as error:
            raise SampanError(
                f"onnxruntime failed on {self.device}. If memory ran out, lower --batch-tokens or "
                f"--threads. It said: {error}"
            ) from error

        # Indexed, since iterating gives references that die with the binding.
        vector = binding.get_outputs_as_ortvaluevector()
        values = {name: ort.OrtValue(vector[index]) for index, name in enumerate(self._outputs)}
        return values, {name: values.pop(name).numpy() for name in to_host if name in values}


@cache
def _preload_cuda_libraries() -> None:
    with redirect_stdout(sys.stderr):  # it prints its failures, which would join the translation
        ort.preload_dlls()
