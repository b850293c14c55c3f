"""Choose the device, and the precision, threads and batch that suit it."""

from typing import NamedTuple, cast

from sampan.infer.engine import cuda
from sampan.infer.engine.batching import BATCH_TOKENS
from sampan.infer.engine.cores import usable_cores
from sampan.infer.errors import SampanError
from sampan.infer.options import Options, Precision

_MOST_BATCH_SCALE = 32
_WORKERS_PER_GPU = 2  # one's search overlaps the other's step


class Device(NamedTuple):
    gpus: tuple[int, ...] = ()

    def __str__(self) -> str:
        return f"cuda:{','.join(map(str, self.gpus))}" if self.gpus else "cpu"


CPU = Device()


def choose_device(request: str, precision: str) -> Device:
    if request == "cpu" or (request == "auto" and precision == "int8"):
        return CPU
    if precision == "int8":
        raise SampanError(
            "int8 has no CUDA kernels. Use --device cpu, or an fp16 model: "
            "sampan export MODEL -o DIR --precision fp16"
        )
    if request == "auto" and not cuda.has_gpu():
        if precision == "fp16":
            raise SampanError(
                "fp16 is for CUDA, and there is no NVIDIA GPU. Use an int8 model (sampan export "
                "MODEL -o DIR --precision int8), or run this one slowly with --device cpu."
            )
        return CPU
    numbers = tuple(dict.fromkeys(map(int, (request.partition(":")[2] or "0").split(","))))
    for number in numbers:
        if problem := cuda.obstacle(number):
            raise SampanError(f"Cannot use cuda:{number}: {problem}. Or use --device cpu.")
    return Device(numbers)


def choose_precision(options: Options) -> Precision:
    device = choose_device(options.device, options.precision)
    if options.precision == "auto":
        return "int8" if device == CPU else "fp16"
    return cast(Precision, options.precision)


def choose_threads(threads: int | None, device: Device) -> int:
    if device == CPU:
        return threads or usable_cores()
    return max(threads or _WORKERS_PER_GPU * len(device.gpus), len(device.gpus))


def choose_batch_tokens(batch_tokens: int | None, device: Device, weight_bytes: int = 0) -> int:
    """On CUDA, the CPU's batch for each GiB that the weights leave on the smallest card."""
    if batch_tokens or device == CPU:
        return batch_tokens or BATCH_TOKENS
    spare = min(cuda.driver().gpus[number].memory for number in device.gpus) - weight_bytes
    return BATCH_TOKENS * min(max(spare >> 30, 1), _MOST_BATCH_SCALE)
