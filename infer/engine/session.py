"""One graph on one device. This is the only module that imports onnxruntime."""

import ctypes
import io
import os
import re
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout, suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias
from weakref import WeakSet

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sampan.infer.engine.driver import arena_region_bytes
from sampan.infer.engine.graphs import TensorType
from sampan.infer.errors import SampanError
from sampan.infer.forks import in_each_child

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read at import
import onnxruntime as ort

if os.environ["ORT_DISABLE_TELEMETRY"] != "0":
    ort.disable_telemetry_events()  # in case the host program imported it first

OnDevice: TypeAlias = ort.OrtValue

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
VERSION: str = ort.__version__

# On the CPU this fusion runs several times slower than the Add and the norm it replaces.
_SLOW_FUSIONS = ["SkipLayerNormFusion"]
_NO_MEMORY = re.compile(
    "Failed to allocate|bad.alloc|out of memory|ALLOC.*FAILED|Available memory of", re.IGNORECASE
)
_CPU_REGION_BYTES = 256 << 20  # the most that the arena grows by at once
_FATAL_ONLY = 4  # any lesser failure comes as an exception too
_TYPES = {"float": "float32"}  # the others have NumPy's names


class SessionSettings(NamedTuple):
    """Where and how a graph runs."""

    gpu: int | None = None
    threads: int = 1
    tf32: bool = False
    brief: bool = False  # for a few runs: no optimising, which would copy the weights
    profile: Path | None = None  # a folder, which gets each node's provider and times as JSON


class Session:
    """A loaded graph. Several threads may run it at once, over one copy of the weights."""

    def __init__(self, path: Path, settings: SessionSettings | None = None) -> None:
        settings = settings or SessionSettings()
        _require_own_device(settings.gpu)
        self.path, self.settings, self.is_stale = path, settings, False
        self.device = ("cpu", 0) if settings.gpu is None else ("cuda", settings.gpu)
        providers: list[Any] = [CPU]
        try:
            _share_arena(settings.gpu)
            if settings.gpu is not None:
                cuda = {"device_id": settings.gpu, "use_tf32": int(settings.tf32)}
                providers.insert(0, (CUDA, cuda))
            self.inner = ort.InferenceSession(
                path,
                _session_options(settings, path.stem),
                providers,
                enable_fallback=0,
                disabled_optimizers=_SLOW_FUSIONS,
            )
        except Exception as error:  # onnxruntime's exceptions share no other base
            if _NO_MEMORY.search(str(error)):
                raise SampanError.format(
                    "The model does not fit in the free memory of {}. "
                    "Free some, use a smaller model, or change {device}.",
                    self.device[0],
                ) from error
            raise SampanError(
                f"onnxruntime {VERSION} cannot load {path} on {self.device[0]}: {error}"
            ) from error
        self.provider: str = self.inner.get_providers()[0]
        if settings.gpu is not None and self.provider != CUDA:
            raise SampanError.format(
                "onnxruntime cannot start CUDA. In Sampan's source folder, run "
                "pip install '.[cuda]', or use {device:cpu}."
            )
        self.inputs = {value.name: _tensor_type(value) for value in self.inner.get_inputs()}
        self.outputs = {value.name: _tensor_type(value) for value in self.inner.get_outputs()}
        if settings.gpu is not None or settings.threads > 1:
            _lost_in_forks.add(self)

    def usable(self) -> "Session":
        """This session, or a new one if it has lost its threads in a fork."""
        return Session(self.path, self.settings) if self.is_stale else self

    def shrink_arena(self, integers: Mapping[str, ArrayLike]) -> None:
        """Free the arena's unused regions, which onnxruntime does only at the end of a run.

        It is a plain run, since a bound input or output would keep its whole region.
        """
        if self.is_stale:
            return
        options, (kind, number) = ort.RunOptions(), self.device
        arena = "cpu:0" if kind == "cpu" else f"gpu:{number}"
        options.add_run_config_entry("memory.enable_memory_arena_shrinkage", arena)
        feeds = {name: np.array(integers[name], dtype) for name, (_, dtype) in self.inputs.items()}
        with suppress(Exception):  # a device that has failed must still close
            self.inner.run(None, feeds, options)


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
        with self._failing_clearly():
            for name in self._fresh:  # again each time, or a run would overwrite the last one's
                device = ("cpu", 0) if name in self._to_host else session.device
                self._io.bind_output(name, *device)
            self._bind_inputs(integers, state)
            session.inner.run_with_iobinding(self._io)

        # Indexed, since iterating gives references that die with the binding.
        vector = self._io.get_outputs_as_ortvaluevector()
        values = {name: ort.OrtValue(vector[index]) for index, name in enumerate(self._fresh)}
        return values, {name: values.pop(name).numpy() for name in self._to_host if name in values}

    def allocate_outputs(self, sizes: Mapping[str, int]) -> dict[str, OnDevice]:
        """Room for every output on the CPU. It is the arena's, which can use it again later."""
        allocate, arena = ort.OrtValue.ortvalue_from_shape_and_type, _arena(None)
        with self._failing_clearly():
            return {
                name: allocate(kind.sized(sizes), kind.dtype, memory_info=arena)
                for name, kind in self._session.outputs.items()
            }

    def run_into(
        self, integers: Mapping[str, ArrayLike], outputs: Mapping[str, NDArray[Any]]
    ) -> None:
        """Write every output into a contiguous array of its shape."""
        with self._failing_clearly():
            for name, array in outputs.items():
                self._io.bind_ortvalue_output(name, ort.OrtValue.ortvalue_from_numpy(array))
            self._bind_inputs(integers, {})
            self._session.inner.run_with_iobinding(self._io)

    @contextmanager
    def _failing_clearly(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            if _NO_MEMORY.search(str(error)):
                raise MemoryError(error) from None
            device = self._session.device[0]
            raise SampanError(f"onnxruntime failed on {device}: {error}") from error

    def _bind_inputs(
        self, integers: Mapping[str, ArrayLike], state: Mapping[str, OnDevice]
    ) -> None:
        for name, (_, dtype) in self._session.inputs.items():
            if name not in state:
                # CUDA copies an array as it is bound, so the CPU must not see later changes either.
                self._io.bind_cpu_input(name, np.array(integers[name], dtype, order="C"))
            elif self._bound.get(name) is not (value := state[name]):
                self._bound[name] = value
                self._io.bind_ortvalue_input(name, value)
                if name in self._in_place:
                    self._io.bind_ortvalue_output(self._in_place[name], value)


_lost_in_forks: WeakSet[Session] = WeakSet()  # a child has no pool of threads, and no CUDA context


@in_each_child
def _after_fork() -> None:
    for session in _lost_in_forks:
        session.is_stale = True
        # Freeing it would wait for those threads, or call CUDA.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(session.inner))


@cache
def _cuda_process() -> int:
    """The process that first opened a graph on a GPU. A forked child inherits the answer."""
    return os.getpid()


def _require_own_device(gpu: int | None) -> None:
    if gpu is not None and _cuda_process() != os.getpid():
        raise SampanError(
            "CUDA cannot be used in a child that was forked after its parent had started it. "
            "Open the translator after the fork, or start children with multiprocessing's 'spawn'."
        )


@cache
def preload_cuda_libraries() -> int:
    """Load NVIDIA's libraries, and return the major version of CUDA that onnxruntime needs."""
    with redirect_stdout(io.StringIO()):  # it prints its failures, which would join the translation
        ort.preload_dlls()
    return int((ort.cuda_version or "0").partition(".")[0])


def cuda_provider_file() -> Path | None:
    """The library that holds the CUDA provider's kernels."""
    return next(Path(ort.__file__).parent.glob("capi/*onnxruntime_providers_cuda.*"), None)


@cache
def _share_arena(gpu: int | None) -> None:
    """Give a device one arena for all sessions. With one each, each would keep its own peak."""
    if gpu is not None:
        preload_cuda_libraries()
        ort.set_default_logger_severity(_FATAL_ONLY)  # the provider logs there, not to its session
    region = _CPU_REGION_BYTES if gpu is None else arena_region_bytes(gpu)
    config = ort.OrtArenaCfg(
        {
            "max_mem": sys.maxsize,
            "arena_extend_strategy": 0,  # by doubling
            "max_power_of_two_extend_bytes": region,
            "max_dead_bytes_per_chunk": 1 << 20,  # or a tensor may hold up to twice its size
        }
    )
    with suppress(RuntimeError):  # the host program has one already, or the session will say why
        ort.create_and_register_allocator_v2(CPU if gpu is None else CUDA, _arena(gpu), {}, config)


def _arena(gpu: int | None) -> Any:
    """What onnxruntime knows a device's arena by."""
    name, kind = "Cpu" if gpu is None else "Cuda", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR
    return ort.OrtMemoryInfo(name, kind, gpu or 0, ort.OrtMemType.DEFAULT)


def _session_options(settings: SessionSettings, name: str) -> Any:
    options = ort.SessionOptions()
    options.intra_op_num_threads = settings.threads
    options.enable_mem_pattern = False  # shapes never repeat
    options.log_severity_level = _FATAL_ONLY
    entries = ["force_spinning_stop"]
    if not settings.brief:  # weights stay out of the arena, which would round them up
        entries += ["use_env_allocators", "use_device_allocator_for_initializers"]
    if settings.brief:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.enable_cpu_mem_arena = False
        entries.append("disable_prepacking")
    if settings.profile:
        options.enable_profiling, options.profile_file_prefix = True, str(settings.profile / name)
    for entry in entries:
        options.add_session_config_entry(f"session.{entry}", "1")
    return options


def _tensor_type(value: Any) -> TensorType:
    element = value.type.rpartition("(")[2].rstrip(")")  # of tensor(T) or optional(tensor(T))
    return TensorType(value.shape, np.dtype(_TYPES.get(element, element)))
