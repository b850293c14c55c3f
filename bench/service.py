"""The server's rate beside the library's, and the memory of one direction beside that of several.

python -m sampan.bench.service MODEL FILE TARGET...
"""

import json
import re
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.client import HTTPConnection
from itertools import cycle, islice
from pathlib import Path
from statistics import median

from sampan.bench.speed.processes import in_own_process, peak_memory
from sampan.infer import SampanError
from sampan.models import load

CALLERS, LINES, ROUNDS = 32, 256, 3
MEMORY_LINES = 64
JSON = {"Content-Type": "application/json"}


def rate(translate: Callable[[str], object], lines: Sequence[str]) -> float:
    """The lines a second that many callers get, with a line for each call."""
    with ThreadPoolExecutor(CALLERS) as pool:
        started = time.perf_counter()
        list(pool.map(translate, lines))
        return len(lines) / (time.perf_counter() - started)


@contextmanager
def served(model: str, target: str) -> Iterator[Callable[[str], object]]:
    """A function that translates through `sampan serve`, on a connection for each thread."""
    command = [sys.executable, "-m", "sampan.cli", "serve", "-m", model, "--port", "0"]
    with subprocess.Popen(
        [*command, "--device", "cpu"], stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            assert server.stderr
            if not (port := re.search(r"127\.0\.0\.1:(\d+)", said := server.stderr.readline())):
                raise SampanError(said)
            per_thread = threading.local()

            def translate(line: str) -> object:
                if not hasattr(per_thread, "connection"):
                    per_thread.connection = HTTPConnection("127.0.0.1", int(port[1]))
                body = json.dumps({"q": line, "target": target}).encode()
                per_thread.connection.request("POST", "/translate", body, JSON)
                return json.load(per_thread.connection.getresponse())["translatedText"]

            yield translate
        finally:
            server.terminate()


def memory(model: str, lines: Sequence[str], targets: Sequence[str]) -> int:
    """The peak bytes of a process that translates the lines three times, to the targets in turn."""
    with load(model, device="cpu") as translator:
        for target in islice(cycle(targets), 3):
            translator.translate(lines, target=target)
    return peak_memory() or 0


def main(model: str, file: Path, targets: Sequence[str]) -> None:
    """Take both measurements, and print them."""
    lines, target = file.read_text("utf-8").splitlines()[:LINES], targets[0]
    with load(model, device="cpu", target=target) as translator, served(model, target) as post:
        ways = {"Library": lambda line: translator.translate([line]), "Server": post}
        for way in ways.values():
            rate(way, lines[:CALLERS])
        rounds = [[rate(way, lines) for way in ways.values()] for _ in range(ROUNDS)]
    for name, rates in zip(ways, zip(*rounds, strict=True), strict=True):
        print(f"{name}: {median(rates):.1f} lines/s, from {min(rates):.1f} to {max(rates):.1f}")
    for languages in (targets[:1], targets):
        peak = in_own_process(memory, model, lines[:MEMORY_LINES], languages)
        print(f"To {', '.join(languages)}: {peak / 1e6:.0f} MB")


if __name__ == "__main__":
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    try:
        main(sys.argv[1], Path(sys.argv[2]), sys.argv[3:])
    except SampanError as error:
        sys.exit(str(error))
