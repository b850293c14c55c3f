"""What a benchmark ran on."""

import platform
from importlib import metadata

from cpuinfo import get_cpu_info

from sampan.infer.engine import cuda
from sampan.infer.engine.cores import usable_cores

_PACKAGES = ("sampan", "onnxruntime", "onnxruntime-gpu", "ctranslate2", "torch", "transformers")
_INT8_FEATURES = ("avx2", "avx512f", "avx_vnni", "avx512_vnni", "amx_int8", "asimddp", "i8mm")


def machine_facts(device: str) -> dict[str, str]:
    cpu = get_cpu_info()
    features = [flag for flag in _INT8_FEATURES if flag in cpu.get("flags", ())]
    facts = {
        "CPU": ", ".join([cpu.get("brand_raw", platform.machine()), *features]),
        "Cores": str(usable_cores()),
        "Python": platform.python_version(),
    }
    if device != "cpu":
        facts["GPU"] = cuda.driver().gpus[int(device.partition(":")[2])].name
    return facts | {p: found.version for p in _PACKAGES for found in metadata.distributions(name=p)}
