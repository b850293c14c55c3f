"""One graph on one device. This is the only module that imports onnxruntime."""

import io
import os
import re
from collections.abc import Collection, Mapping
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path
from threading import Event
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sampan.infer.errors import SampanError

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read at import
import onnxruntime as ort

OnDevice: TypeAlias = ort.OrtValue

CUDA = "CUDAExecutionProvider"
# On the CPU this fusion runs several times slower than the Add and the norm it replaces.
_SLOW_FUSIONS = ["SkipLayerNormFusion"]
_NO_MEMORY = re.compile(
    "Failed to allocate|bad.alloc|out of memory|ALLOC.*FAILED|Available memory of", re.IGNORECASE
)
_FATAL_ONLY = 4  # any lesser failure comes as an exception too


class Session:
    """Several threads may run it at once, over one copy of the weights."""

    def __init__(
        self,
        path: Path,
        gpu: int | None = None,
        threads: int = 1,
        tf32: bool = False,
        short_of_memory: Event | None = None,
        optimised_copy: Path | None = None,
    ) -> None:
        """Sessions that share `short_of_memory` give spare memory back once any has run out.

        `optimised_copy` gets the graph as it will run, and lets `placement` be asked.
        """
        self.short_of_memory = short_of_memory or Event()
        self.shrinking = ort.RunOptions()
        arena = "cpu:0" if gpu is None else f"gpu:{gpu}"
        self.shrinking.add_run_config_entry("memory.enable_memory_arena_shrinkage", arena)
        self.device = ("cpu", 0) if gpu is None else ("cuda", gpu)
        options = ort.SessionOptions()
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.force_spinning_stop", "1")
        options.enable_mem_pattern = False  # shapes never repeat
        options.log_severity_level = _FATAL_ONLY
        if optimised_copy:
            options.optimized_model_filepath = str(optimised_copy)
            options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        providers: list[Any] = ["CPUExecutionProvider"]
        if gpu is not None:
            preload_cuda_libraries()
            providers.insert(0, (CUDA, {"device_id": gpu, "use_tf32": int(tf32)}))
        try:
            self.inner = ort.InferenceSession(
                path, options, providers, enable_fallback=0, disabled_optimizers=_SLOW_FUSIONS
            )
        except Exception as error:  # onnxruntime's exceptions share no other base
            raise SampanError(
                f"onnxruntime {ort.__version__} cannot load {path} on {self.device[0]}: {error}"
            ) from error
        self.provider: str = self.inner.get_providers()[0]
        if gpu is not None and self.provider != CUDA:
            raise SampanError(
                "onnxruntime cannot start CUDA. In Sampan's source folder, run "
                "pip install '.[cuda]', or use --device cpu."
            )
        self.inputs = {
            value.name: np.int32 if value.type == "tensor(int32)" else np.int64
            for value in self.inner.get_inputs()
        }
        self.outputs = [value.name for value in self.inner.get_outputs()]

    def placement(self) -> list[tuple[str, str]]:
        """The provider and the operator of each node."""
        parts = self.inner.get_provider_graph_assignment_info()
        return [(part.ep_name, node.op_type) for part in parts for node in part.get_nodes()]


class Binding:
    """One thread's runs of a session. State that has not changed is not bound again."""

    def __init__(
        self,
        session: Session,
        in_place: Mapping[str, str] | None = None,
        to_host: Collection[str] = (),
    ) -> None:
        """`in_place` names, for an input, the output that is written over it."""
        self._session, self._in_place, self._to_host = session, in_place or {}, to_host
        self._fresh = [name for name in session.outputs if name not in self._in_place.values()]
        self._io = session.inner.io_binding()
        self._bound: dict[str, OnDevice] = {}

    def run(
        self, integers: Mapping[str, ArrayLike], state: Mapping[str, OnDevice]
    ) -> tuple[dict[str, OnDevice], dict[str, NDArray[Any]]]:
        """Feed the inputs that the graph has. Return new outputs on the device and the host."""
        session = self._session
        options = session.shrinking if session.short_of_memory.is_set() else None
        try:
            self._bind(integers, state)
            session.inner.run_with_iobinding(self._io, options)
        except RuntimeError as error:
            if _NO_MEMORY.search(str(error)):
                session.short_of_memory.set()
                raise MemoryError(error) from None
            raise SampanError(f"onnxruntime failed on {session.device[0]}: {error}") from error

        # Indexed, since iterating gives references that die with the binding.
        vector = self._io.get_outputs_as_ortvaluevector()
        values = {name: ort.OrtValue(vector[index]) for index, name in enumerate(self._fresh)}
        return values, {name: values.pop(name).numpy() for name in self._to_host if name in values}

    def _bind(self, integers: Mapping[str, ArrayLike], state: Mapping[str, OnDevice]) -> None:
        session = self._session
        for name in self._fresh:  # again each time, or a run would overwrite the last one's
            self._io.bind_output(name, *(("cpu", 0) if name in self._to_host else session.device))
        for name, integer_type in session.inputs.items():
            if name not in state:
                # CUDA copies an array as it is bound, so the CPU must not see later changes either.
                self._io.bind_cpu_input(name, np.array(integers[name], integer_type, order="C"))
            elif self._bound.get(name) is not (value := state[name]):
                self._bound[name] = value
                self._io.bind_ortvalue_input(name, value)
                if name in self._in_place:
                    self._io.bind_ortvalue_output(self._in_place[name], value)


@cache
def preload_cuda_libraries() -> int:
    """Return the major version of CUDA that onnxruntime was built for."""
    with redirect_stdout(io.StringIO()):  # it prints its failures, which would join the translation
        ort.preload_dlls()
    return int((ort.cuda_version or "0").partition(".")[0])
