"""The null GPU: onnxruntime's real CUDA provider, on libraries that log calls and compute nothing.

The provider places nodes, checks shapes, picks kernels and grows its arena as on a card. Values
are meaningless, and so is time on the device. A process has it only if it starts with it.
"""

import importlib.util
import os
import pickle
import re
import shutil
import subprocess
import sys
from collections import Counter
from functools import cache
from pathlib import Path
from typing import NamedTuple

SOURCE = Path(__file__).with_suffix(".c")
ROOT = Path(__file__).parents[2]
PROVIDER = (
    Path(importlib.util.find_spec("onnxruntime").origin)
    .with_name("capi")
    .joinpath("libonnxruntime_providers_cuda.so")
)

_CALL = """
import pickle, sys
function, arguments = pickle.load(sys.stdin.buffer)
pickle.dump(function(*arguments), sys.stdout.buffer)
"""


class Card(NamedTuple):
    mib: int = 24 << 10
    capability: int = 86
    count: int = 1
    driver: int = 13  # the newest CUDA that it runs
    error: int = 0  # from starting the driver


def obstacle():
    """Why it cannot be built here, if it cannot."""
    if not PROVIDER.exists():
        return "needs the Linux wheel of onnxruntime-gpu"
    if not all(map(shutil.which, ("cc", "nm", "readelf"))):
        return "needs a C compiler and binutils"
    return None if _headers() else "needs CUDA's headers, from the dev extra"


def libraries():
    """NVIDIA's libraries that the provider links, and cuDNN, which it opens later."""
    linked = subprocess.check_output(["readelf", "--dynamic", PROVIDER], text=True)
    return [*re.findall(r"\[(libcu\w+\.so\.\d+)\]", linked), "libcudnn.so.9"]


class NullGpu:
    def __init__(self, folder):
        """Build it in a folder."""
        self.folder, self.log = folder, folder / "calls.log"
        (folder / "all.c").write_text(f'#include "{SOURCE}"\n{"".join(_empty_functions())}')
        self._compile("libnull_gpu.so", "all.c", f"-I{_headers()}")
        # Each of NVIDIA's names is an empty library that leads there.
        (folder / "empty.c").touch()
        for name in libraries():
            (folder / "version.map").write_text(f"{name} {{}};")
            linking = "-Wl,--version-script=version.map,--no-as-needed", folder / "libnull_gpu.so"
            self._compile(name, "empty.c", f"-Wl,-soname,{name}", *linking)

    def environment(self, without="", **card):
        """For a process that is to see this card, and not the library `without`."""
        self.log.unlink(missing_ok=True)
        present = [str(self.folder / name) for name in libraries() if name != without]
        settings = Card(**card)._asdict() | {"log": self.log}
        return (
            {name: value for name, value in os.environ.items() if name != "CUDA_VISIBLE_DEVICES"}
            | {f"NULL_GPU_{name.upper()}": str(value) for name, value in settings.items()}
            | {"LD_PRELOAD": ":".join([str(self.folder / "libnull_gpu.so"), *present])}
        )

    def call(self, function, *arguments, **card):
        """Call a function of an importable module, in a process that sees the card."""
        script = f"import sys; sys.path.append({str(ROOT)!r}){_CALL}"
        done = subprocess.run(
            [sys.executable, "-P", "-c", script],
            input=pickle.dumps((function, arguments)),
            env=self.environment(**card),
            capture_output=True,
        )
        assert done.returncode == 0, done.stderr.decode()
        return pickle.loads(done.stdout)

    def _compile(self, library, *arguments):
        command = ["cc", "-w", "-O1", "-shared", "-fPIC", "-o", library, *arguments]
        subprocess.run(command, cwd=self.folder, check=True)


def new_calls():
    """In a process on the null GPU: its calls since this was last asked, by kind and by line."""
    lines = _log().read().splitlines()
    return Counter(line.split()[0] for line in lines) + Counter(lines)


@cache
def _log():
    return Path(os.environ["NULL_GPU_LOG"]).open()


def _headers():
    folders = (Path(folder, "nvidia", "cu13", "include") for folder in sys.path)
    return next((folder for folder in folders if (folder / "crt").is_dir()), None)


def _empty_functions():
    linked = subprocess.check_output(["nm", "--dynamic", "--undefined-only", PROVIDER], text=True)
    names = {*re.findall(r" U (_*cu\w+)", linked)}
    names.update(map(bytes.decode, re.findall(rb"\0(cudnn[A-Z]\w+)(?=\0)", PROVIDER.read_bytes())))
    for name in sorted(names - {*re.findall(r"(\w+)\(", SOURCE.read_text())}):
        result = "new_handle(first)" if "Create" in name else "0"
        yield f"int {name}(void *first) {{ return {result}; }}\n"
