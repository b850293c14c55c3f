"""Whether onnxruntime can use a GPU, and why not, if it cannot.

The session is imported late, since that loads onnxruntime.
"""

import ctypes
import mmap
import struct
from collections.abc import Iterator
from functools import cache
from importlib import metadata

from sampan.infer.engine.driver import WINDOWS, Gpu, driver

_FAT_BINARY = struct.pack("<IHH", 0xBA55ED50, 1, 16)  # the header: magic, version and size
_PTX, _ONE_CARD_ONLY = 1, 1 << 20  # a kind of entry, and the flag of a target such as sm_90a


def wheels() -> dict[str, str]:
    """The installed builds of onnxruntime, with their versions."""
    names = ("onnxruntime", "onnxruntime-gpu")
    return {name: found.version for name in names for found in metadata.distributions(name=name)}


def obstacle(number: int = 0) -> str | None:
    """What keeps this GPU from being used, with the repair."""
    found, installed = driver(), wheels()
    if not found.major:
        return "there is no NVIDIA driver. Install one; a container also needs --gpus all"
    if found.has_failed:
        return f"the NVIDIA driver fails with error {found.error}. Reboot, or install it again"
    if number >= len(found.gpus):
        seen = {0: "no GPU", 1: "only cuda:0"}.get(len(found.gpus), f"{len(found.gpus)} GPUs")
        return f"the driver sees {seen}. Check the index, nvidia-smi and CUDA_VISIBLE_DEVICES"
    if "onnxruntime" in installed:
        problem = "both onnxruntime wheels are" if len(installed) > 1 else "the CPU wheel is"
        return (
            f"{problem} installed. Run: pip uninstall -y onnxruntime onnxruntime-gpu, and then "
            "pip install 'onnxruntime-gpu[cuda,cudnn]'"
        )
    return _kernel_obstacle(found.gpus[number]) or _library_obstacle(found.major)


def has_extra() -> bool:
    """Whether all that the `cuda` extra brings is installed: the GPU wheel, and its libraries."""
    return list(wheels()) != ["onnxruntime"] and not _missing_libraries()


def free_memory(number: int) -> int:
    """The bytes that are free on a GPU, which other programs may be using too."""
    from sampan.infer.engine.session import preload_cuda_libraries

    runtime = ctypes.CDLL(_file_name("cudart", preload_cuda_libraries()))
    current, free, total = ctypes.c_int(0), ctypes.c_size_t(0), ctypes.c_size_t(0)
    runtime.cudaGetDevice(ctypes.byref(current))
    runtime.cudaSetDevice(number)
    runtime.cudaMemGetInfo(ctypes.byref(free), ctypes.byref(total))
    runtime.cudaSetDevice(current)
    return free.value


def _kernel_obstacle(gpu: Gpu) -> str | None:
    from sampan.infer.engine.session import VERSION

    major, minor = gpu.capability
    targets, capability = _kernel_targets(), 10 * major + minor
    if not targets or any(lowest <= capability <= highest for lowest, highest in targets):
        return None
    listed = ", ".join(f"{lowest / 10:.1f}" for lowest, _ in sorted(targets))
    return (
        f"onnxruntime-gpu {VERSION} has no kernels for the {gpu.name}, whose compute capability "
        f"is {major}.{minor}. It has them for {listed}. Use such a card, or a build for this one"
    )


@cache
def _kernel_targets() -> set[tuple[int, int]]:
    """The ranges of compute capability, times ten, that the installed provider has code for."""
    from sampan.infer.engine.session import cuda_provider_file

    if not (path := cuda_provider_file()):
        return set()
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as library:
        return set(_fat_binary_targets(library))


def _fat_binary_targets(library: mmap.mmap) -> Iterator[tuple[int, int]]:
    """Machine code runs on later cards of its generation, and PTX on any later card."""
    start = library.find(_FAT_BINARY)
    while library[start : start + len(_FAT_BINARY)] == _FAT_BINARY:  # they follow each other
        entry = start + 16
        start = entry + struct.unpack_from("<Q", library, start + 8)[0]
        while entry < start:
            kind, header, size, target, flags = struct.unpack_from("<H2xIQ12xI8xQ", library, entry)
            latest = 9999 if kind == _PTX else target // 10 * 10 + 9
            yield target, target if flags & _ONE_CARD_ONLY else latest
            entry += max(1, header + size)


def _library_obstacle(driver_major: int) -> str | None:
    from sampan.infer.engine.session import preload_cuda_libraries

    major = preload_cuda_libraries()
    if driver_major < major:
        return f"the driver runs CUDA {driver_major}, and onnxruntime needs {major}. Upgrade it"
    if missing := _missing_libraries():
        return (
            f"NVIDIA's libraries are missing ({', '.join(missing)}). In Sampan's source folder, "
            "run: pip install '.[cuda]'"
        )
    return None


def _missing_libraries() -> list[str]:
    from sampan.infer.engine.session import preload_cuda_libraries

    major = preload_cuda_libraries()
    # The provider links all but cuDNN, without which it would fail only at its first reduction.
    needed = {"cudart": major, "cublas": major, "cublasLt": major, "curand": 10, "cudnn": 9}
    if WINDOWS:
        del needed["curand"]  # onnxruntime does not load it there
    files = (_file_name(name, version) for name, version in needed.items())
    return [file for file in files if not _loads(file)]


def _file_name(library: str, version: int) -> str:
    return f"{library}64_{version}.dll" if WINDOWS else f"lib{library}.so.{version}"


def _loads(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True
