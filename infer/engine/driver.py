"""NVIDIA's driver, and the cards of this machine."""

import ctypes
import os
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple

PCI_DEVICES = Path("/sys/bus/pci/devices")
WINDOWS = sys.platform == "win32"

_NVIDIA, _DISPLAY_CLASS = "0x10de", "0x03"
_NO_GPU_ERRORS = (34, 100)  # a stub library, and no device
_CAPABILITY_ATTRIBUTES = (75, 76)
_REGIONS = 12  # of a full arena


class Gpu(NamedTuple):
    """One card, as the driver describes it."""

    name: str
    memory: int  # in bytes
    capability: tuple[int, int]


class Driver(NamedTuple):
    """NVIDIA's driver, and the cards that it sees."""

    gpus: tuple[Gpu, ...] = ()
    major: int = 0  # the newest CUDA that it runs; 0 if there is no driver
    error: int = 0  # from starting it

    @property
    def has_failed(self) -> bool:
        """Whether it is here and does not work, which having no GPU is not."""
        return self.error not in (0, *_NO_GPU_ERRORS)


@cache
def driver() -> Driver:
    """The driver, asked directly: onnxruntime's GPU wheel offers CUDA even with no GPU."""
    try:
        library = ctypes.CDLL("nvcuda.dll" if WINDOWS else "libcuda.so.1")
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
    if driver().gpus or driver().has_failed:
        return True
    return any(
        vendor.read_text().startswith(_NVIDIA)
        and vendor.with_name("class").read_text().startswith(_DISPLAY_CLASS)
        for vendor in PCI_DEVICES.glob("*/vendor")
    )


def arena_region_bytes(gpu: int) -> int:
    """The most that a GPU's arena grows by at once. No tensor can lie in two regions."""
    return min(driver().gpus[gpu].memory // _REGIONS, 2047 << 20)  # onnxruntime takes an int32
