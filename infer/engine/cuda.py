"""What this machine has of CUDA, and why it cannot be used, if it cannot."""

import ctypes
import os
import sys
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

PCI_DEVICES = Path("/sys/bus/pci/devices")

_NVIDIA, _DISPLAY_CLASS = "0x10de", "0x03"
_NO_GPU_ERRORS = (34, 100)  # a stub library, and no device
_CAPABILITY_ATTRIBUTES = (75, 76)
_LEAST_CAPABILITY = (7, 5)  # of CUDA 13
_WINDOWS = sys.platform == "win32"


class Gpu(NamedTuple):
    name: str
    memory: int  # in bytes
    capability: tuple[int, int]


class Driver(NamedTuple):
    gpus: tuple[Gpu, ...] = ()
    major: int = 0  # the newest CUDA that it runs; 0 if there is no driver
    error: int = 0  # from starting it


@cache
def driver() -> Driver:
    """Asked directly: onnxruntime's GPU wheel offers CUDA whether or not there is a GPU."""
    try:
        library = ctypes.CDLL("nvcuda.dll" if _WINDOWS else "libcuda.so.1")
    except OSError:
        return Driver()
    version, count = ctypes.c_int(0), ctypes.c_int(0)
    library.cuDriverGetVersion(ctypes.byref(version))
    error = library.cuInit(0) or library.cuDeviceGetCount(ctypes.byref(count))
    gpus = []
    for number in range(count.value):
        handle, memory, name = ctypes.c_int(0), ctypes.c_size_t(0), ctypes.create_string_buffer(256)
        library.cuDeviceGet(ctypes.byref(handle), number)
        library.cuDeviceGetName(name, len(name), handle)
        library.cuDeviceTotalMem_v2(ctypes.byref(memory), handle)
        major, minor = ctypes.c_int(0), ctypes.c_int(0)
        for part, attribute in zip((major, minor), _CAPABILITY_ATTRIBUTES, strict=True):
            library.cuDeviceGetAttribute(ctypes.byref(part), attribute, handle)
        gpus.append(
            Gpu(name.value.decode(errors="replace"), memory.value, (major.value, minor.value))
        )
    return Driver(tuple(gpus), version.value // 1000, error)


def has_gpu() -> bool:
    """Whether an NVIDIA GPU is here, usable or not, that the user has not hidden."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    if driver().gpus or driver().error not in (0, *_NO_GPU_ERRORS):
        return True
    return any(
        vendor.read_text().startswith(_NVIDIA)
        and vendor.with_name("class").read_text().startswith(_DISPLAY_CLASS)
        for vendor in PCI_DEVICES.glob("*/vendor")
    )


def wheels() -> dict[str, str]:
    """The installed builds of onnxruntime, with their versions."""
    names = ("onnxruntime", "onnxruntime-gpu")
    return {name: found.version for name in names for found in metadata.distributions(name=name)}


def obstacle(number: int = 0) -> str | None:
    """What keeps this GPU from being used, with the repair."""
    found, installed = driver(), wheels()
    if not found.major:
        return "there is no NVIDIA driver. Install one; a container also needs --gpus all"
    if found.error not in (0, *_NO_GPU_ERRORS):
        return f"the NVIDIA driver fails with error {found.error}. Reboot, or install it again"
    if number >= len(found.gpus):
        seen = {0: "no GPU", 1: "only cuda:0"}.get(len(found.gpus), f"{len(found.gpus)} GPUs")
        return f"the driver sees {seen}. Check the index, nvidia-smi and CUDA_VISIBLE_DEVICES"
    if (capability := found.gpus[number].capability) < _LEAST_CAPABILITY:
        return "its compute capability {}.{} is too old. Use a card of 7.5 or later".format(
            *capability
        )
    if "onnxruntime" in installed:
        problem = "both onnxruntime wheels are" if len(installed) > 1 else "the CPU wheel is"
        return (
            f"{problem} installed. Run: pip uninstall -y onnxruntime onnxruntime-gpu, and then "
            "pip install 'onnxruntime-gpu[cuda,cudnn]'"
        )
    return _library_obstacle(found.major)


def _library_obstacle(driver_major: int) -> str | None:
    from sampan.infer.engine.session import preload_cuda_libraries

    major = preload_cuda_libraries()
    if driver_major < major:
        return f"the driver runs CUDA {driver_major}, and onnxruntime needs {major}. Upgrade it"
    # A session would start without cuDNN, and fail at its first reduction.
    needed = {"cudart": major, "cublas": major, "cudnn": 9}
    files = (f"{name}64_{v}.dll" if _WINDOWS else f"lib{name}.so.{v}" for name, v in needed.items())
    if missing := [file for file in files if not _loads(file)]:
        return (
            f"NVIDIA's libraries are missing ({', '.join(missing)}). In Sampan's source folder, "
            "run: pip install '.[cuda]'"
        )
    return None


def _loads(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True
