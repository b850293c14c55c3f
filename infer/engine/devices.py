"""Choose the device, the precision that suits it, and the number of workers."""

import ctypes
import math
import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple, cast

from sampan.infer.errors import SampanError
from sampan.infer.options import Options, Precision


class Device(NamedTuple):
    kind: str  # "cpu" or "cuda"
    number: int = 0

    def __str__(self) -> str:
        return "cpu" if self == CPU else f"cuda:{self.number}"


CPU = Device("cpu")
CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")


def choose_device(request: str, precision: str) -> Device:
    if request == "cpu" or (request == "auto" and (precision == "int8" or not gpu_count())):
        return CPU
    number = int(request.partition(":")[2] or 0)
    if number >= gpu_count():
        found = f"only {gpu_count()}" if gpu_count() else "no NVIDIA driver or GPU"
        raise SampanError(f"Cannot use cuda:{number}: found {found}. Use --device cpu.")
    if precision == "int8":
        raise SampanError(
            "int8 has no CUDA kernels. Use --device cpu, or an fp32 model: "
            "sampan export MODEL -o DIR --precision fp32"
        )
    return Device("cuda", number)


def choose_precision(options: Options) -> Precision:
    device = choose_device(options.device, options.precision)
    if options.precision == "auto":
        return "int8" if device == CPU else "fp32"
    return cast(Precision, options.precision)


def choose_workers(threads: int | None, device: Device) -> int:
    if threads:
        return threads
    # On a GPU, one worker's search overlaps the other's step.
    return usable_cores() if device == CPU else 2


def usable_cores() -> int:
    """The cores in the affinity mask, within a container's quota."""
    if sys.platform != "linux":
        return os.cpu_count() or 1
    cores = len(os.sched_getaffinity(0))
    with suppress(OSError, ValueError):  # no such file, or the quota is "max"
        quota, period = map(int, CPU_QUOTA.read_text().split())
        cores = min(cores, math.ceil(quota / period))
    return cores


@cache
def gpu_count() -> int:
    """Ask the driver: onnxruntime's GPU wheel offers CUDA whether or not there is a GPU."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return 0
    count = ctypes.c_int(0)
    failed = driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
    return 0 if failed else count.value
