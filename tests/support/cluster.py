"""A Dask scheduler and its workers, as processes on loopback."""

import json
import os
import subprocess
import sys
import time


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return found


class Cluster:
    def __init__(self, folder, *options, **environment):
        self.folder, self.processes = folder, []
        self.environment = os.environ | environment
        file, options = folder / "scheduler.json", ["--port", "0", *options]
        self.scheduler = self._start("scheduler", "--scheduler-file", file, *options)
        until(lambda: file.exists() and file.read_text().endswith("}"))
        self.address = json.loads(file.read_text())["address"]

    def add_worker(self, *options, **environment):
        options = ["--nthreads", "1", "--no-nanny", "--local-directory", self.folder, *options]
        worker = self._start("worker", self.address, *options, **environment)
        until(lambda: "Registered to" in worker.log.read_text())
        return worker

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for process in self.processes:
            process.kill()
            process.wait()

    def _start(self, role, *options, **environment):
        local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command = [sys.executable, "-P", "-m", f"distributed.cli.dask_{role}", *options, *local]
        log = self.folder / f"{role}-{len(self.processes)}.log"
        with log.open("w") as file:
            process = subprocess.Popen(command, stderr=file, env=self.environment | environment)
        process.log = log
        self.processes.append(process)
        return process
