"""The server's rate beside the library's, its fairness, and the memory of several directions.

python -m sampan.bench.service MODEL FILE TARGET...
"""

import json
import random
import re
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from http.client import HTTPConnection
from itertools import cycle, islice
from pathlib import Path
from select import select
from statistics import median
from typing import Any

from sampan.bench.speed.processes import in_own_process, peak_memory
from sampan.infer import SampanError
from sampan.models import load

CALLERS, LINES, ROUNDS = 32, 256, 3
MEMORY_LINES = 64
LONG_TEXTS, LONG_CHARACTERS, MANY_REQUESTS = 12, 300_000, 300
PROBES, PROBE_PAUSE_SECONDS = 20, 0.05
BUSY_CLIENT, OTHER_CLIENT = "192.0.2.1", "192.0.2.2"  # as a proxy would name them


def rate(translate: Callable[[str], object], lines: Sequence[str]) -> float:
    """The lines a second that many callers get, with a line for each call."""
    with ThreadPoolExecutor(CALLERS) as pool:
        started = time.perf_counter()
        list(pool.map(translate, lines))
        return len(lines) / (time.perf_counter() - started)


class Server:
    """A running `sampan serve`, and the target to ask it for."""

    def __init__(self, port: int, target: str) -> None:
        self._port, self._target, self._per_thread = port, target, threading.local()

    def connect(self) -> HTTPConnection:
        """A new connection."""
        return HTTPConnection("127.0.0.1", self._port)

    def send(self, connection: HTTPConnection, text: str, client: str) -> None:
        """Begin a request."""
        body = json.dumps({"q": text, "target": self._target}, ensure_ascii=False).encode()
        headers = {"Content-Type": "application/json", "X-Forwarded-For": client}
        connection.request("POST", "/translate", body, headers)

    def translate(self, line: str) -> object:
        """Translate on this thread's own connection."""
        if not hasattr(self._per_thread, "connection"):
            self._per_thread.connection = self.connect()
        self.send(self._per_thread.connection, line, OTHER_CLIENT)
        return json.load(self._per_thread.connection.getresponse())["translatedText"]


@contextmanager
def served(model: str, target: str) -> Iterator[Server]:
    """Run `sampan serve` in a process of its own."""
    command = [sys.executable, "-m", "sampan.cli", "serve", "-m", model, "--port", "0"]
    with subprocess.Popen(
        [*command, "--device", "cpu"], stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            assert server.stderr
            said = ""
            while not (port := re.search(r"127\.0\.0\.1:(\d+)", said)):
                if not (line := server.stderr.readline()):
                    raise SampanError(said)
                said += line
            yield Server(int(port[1]), target)
        finally:
            server.terminate()


def waits_beside(server: Server, sentence: str, texts: Sequence[str]) -> list[float]:
    """The seconds for a sentence, again and again until another client's texts are answered."""
    with ExitStack() as stack:
        busy = [stack.enter_context(closing(server.connect())) for _ in texts]
        for connection, text in zip(busy, texts, strict=True):
            server.send(connection, text, BUSY_CLIENT)
        waits, sockets = list[float](), [connection.sock for connection in busy]
        while len(waits) < PROBES and not (waits and texts and _have_answers(sockets)):
            started = time.perf_counter()
            server.translate(sentence)
            waits.append(time.perf_counter() - started)
            time.sleep(PROBE_PAUSE_SECONDS)
        return waits


def _have_answers(sockets: Sequence[Any]) -> bool:
    return len(select(sockets, [], [], 0)[0]) == len(sockets)


def long_text(lines: Sequence[str], seed: int) -> str:
    """Lines in a random order, numbered so that none is a repeat."""
    choices, text = random.Random(seed), ""
    while len(text) < LONG_CHARACTERS:
        text += f"{choices.randrange(10_000)} {choices.choice(lines)}\n"
    return text[:LONG_CHARACTERS]


def print_fairness(server: Server, lines: Sequence[str]) -> None:
    """Time a line of the median length alone, and beside two kinds of load."""
    sentence = sorted(lines, key=len)[len(lines) // 2]
    loads = {
        "Alone": [],
        f"Beside {MANY_REQUESTS} requests": list(islice(cycle(lines), MANY_REQUESTS)),
        f"Beside {LONG_TEXTS} long texts": list(map(partial(long_text, lines), range(LONG_TEXTS))),
    }
    for name, texts in loads.items():
        waits = waits_beside(server, sentence, texts)
        print(f"{name}: {1000 * median(waits):.0f} ms, at worst {1000 * max(waits):.0f} ms")


def memory(model: str, lines: Sequence[str], targets: Sequence[str]) -> int:
    """The peak bytes of a process that translates the lines three times, to the targets in turn."""
    with load(model, device="cpu") as translator:
        for target in islice(cycle(targets), 3):
            translator.translate(lines, target=target)
    return peak_memory() or 0


def main(model: str, file: Path, targets: Sequence[str]) -> None:
    """Take the measurements, and print them."""
    lines, target = file.read_text("utf-8").splitlines()[:LINES], targets[0]
    with load(model, device="cpu", target=target) as translator, served(model, target) as server:
        ways = {"Library": lambda line: translator.translate([line]), "Server": server.translate}
        for way in ways.values():
            rate(way, lines[:CALLERS])
        rounds = [[rate(way, lines) for way in ways.values()] for _ in range(ROUNDS)]
        print_fairness(server, lines)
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
