"""The choice of a device, and of the precision, threads and batch that suit it."""

import logging
import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, cast

from sampan.infer.engine import cuda
from sampan.infer.engine.batching import BATCH_TOKENS
from sampan.infer.engine.driver import has_gpu
from sampan.infer.errors import SampanError
from sampan.infer.options import Options, Precision, SettledOptions

log = logging.getLogger(__name__)

CGROUPS = Path("/sys/fs/cgroup")
MEMBERSHIPS = Path("/proc/self/cgroup")

GPU_BATCH_TOKENS = 32768  # at most: each batch is also fitted to the card's memory
_WORKERS_PER_GPU = 3  # one's search and launches overlap the others' kernels


class Device(NamedTuple):
    """Some GPUs, or the CPU if there are none."""

    gpus: tuple[int, ...] = ()

    def __str__(self) -> str:
        return f"cuda:{','.join(map(str, self.gpus))}" if self.gpus else "cpu"


CPU = Device()


def choose_device(request: str, precision: str) -> Device:
    """The device that a request means here. Only `auto` without the extra passes over a GPU."""
    if request == "cpu" or (request == "auto" and precision == "int8"):
        return CPU
    if precision == "int8":
        raise SampanError.format(
            "int8 has no CUDA kernels. Use {device:cpu}, or export the model with {precision:fp16}."
        )
    if request == "auto" and not has_gpu():
        if precision == "fp16":
            raise SampanError.format(
                "fp16 is for CUDA, and there is no NVIDIA GPU. Export the model with "
                "{precision:int8}, or run this one slowly with {device:cpu}."
            )
        return CPU
    if request == "auto" and precision != "fp16" and not cuda.has_extra():
        _say_why_cpu()
        return CPU
    numbers = tuple(dict.fromkeys(map(int, (request.partition(":")[2] or "0").split(","))))
    for number in numbers:
        if problem := cuda.obstacle(number):
            raise SampanError.format(
                "Cannot use cuda:{}: {}. Or use {device:cpu}.", number, problem
            )
    return Device(numbers)


@cache
def _say_why_cpu() -> None:
    log.warning(f"Using the CPU, not the NVIDIA GPU: {cuda.obstacle()}")


def choose_precision(options: Options) -> Precision:
    """The precision that was asked for, or else the one that suits the device."""
    device = choose_device(options.device, options.precision)
    if options.precision == "auto":
        return "int8" if device == CPU else "fp16"
    return cast(Precision, options.precision)


def settle(options: Options, device: Device) -> SettledOptions:
    """The options, with the device's own number of threads and batch where none was given."""
    if device == CPU:
        threads, tokens = options.threads or usable_cores(), BATCH_TOKENS
    else:
        threads = max(options.threads or _WORKERS_PER_GPU * len(device.gpus), len(device.gpus))
        tokens = GPU_BATCH_TOKENS
    chosen: dict[str, Any] = {"threads": threads, "batch_tokens": options.batch_tokens or tokens}
    return SettledOptions(**vars(options) | chosen)


def usable_cores() -> int:
    """The cores in the affinity mask, within every quota. onnxruntime would count the host's."""
    if sys.platform != "linux":
        return os.cpu_count() or 1
    return min([len(os.sched_getaffinity(0)), *_quotas()])


def _quotas() -> Iterator[int]:
    for line in MEMBERSHIPS.read_text().splitlines() if MEMBERSHIPS.exists() else ():
        _, controllers, name = line.split(":", 2)
        if not controllers:
            root, files = CGROUPS, ["cpu.max"]
        elif "cpu" in controllers.split(","):  # version 1
            root, files = CGROUPS / "cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        group = Path(name.lstrip("/"))
        for folder in (group, *group.parents):
            with suppress(OSError, ValueError):  # no such file, or the quota is "max"
                text = " ".join((root / folder / file).read_text() for file in files)
                quota, period = map(int, text.split())
                if quota > 0:
                    yield math.ceil(quota / period)
