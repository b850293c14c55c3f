"""What the tests do in a process that has the null GPU. It imports little, to start quickly."""

import ctypes
import os
from collections import Counter
from types import SimpleNamespace

import numpy as np

from sampan.bench.gpu_check.profiling import profile
from sampan.infer import Options, SampanError, SearchOptions, Translator
from sampan.infer.engine import cuda, lanes, runtime
from sampan.infer.engine.requests import Request
from tests.support.null_gpu import new_calls

UNPRUNED = SearchOptions(prune=False)


def opened(folder, device="cuda", **options):
    return Translator(folder, device=device, self_check=False, **options)


def search(translator, sentences, length, cap=None):
    cap = cap or translator.codec.spec.output_cap(length)
    requests = [Request((3,) * length, cap, translator.codec.framing)] * sentences
    found = translator.scheduler.submit(requests, UNPRUNED).result()
    assert [len(best.tokens) for best in found] == [cap] * sentences


def calls_by_step():
    """A list that gets the calls of each step from now on, with any compaction before it."""
    steps, step = [], runtime.OnnxDecoder.step

    def counted(self, rows, k):
        before = new_calls()
        results = step(self, rows, k)
        steps.append(SimpleNamespace(before=before, own=new_calls()))
        return results

    runtime.OnnxDecoder.step = counted
    return steps


def census(folder, languages, sentences=5, length=11, cap=12):
    """Of a warm search: its nodes, its calls in all, and the calls of each step."""
    nodes = profile(folder, 0, ["abc def", "k"], Options(**languages))
    translator = opened(folder, threads=1, **languages)
    search(translator, sentences, length, cap)
    new_calls()
    steps = calls_by_step()
    search(translator, sentences, length, cap)
    total = sum((step.before + step.own for step in steps), Counter())
    return SimpleNamespace(nodes=nodes, total=total, steps=[step.own for step in steps])


def full_batches(folder, lengths):
    """When every worker has default batches: the failed allocations, the sizes, the bytes left.

    Every sentence runs to its cap, and slots fill faster than any measured model's do.
    """
    translator, sizes = opened(folder), []
    step, encode = runtime.OnnxDecoder.step, translator.backend.encode

    def filling(self, rows, k):
        results = step(self, rows, k)
        wanted = min(3.8 * (rows.position + 1), 2 * cap)
        self._slots_in_use = np.minimum(self._fill, int(wanted))
        return results

    runtime.OnnxDecoder.step = filling
    lanes.worker_share = lambda waiting, *_: waiting  # as for a long input
    del translator.scheduler._lanes[:-1]
    (lane,) = translator.scheduler._lanes
    translator.backend.encode = lambda sources, beam: (
        sizes.append(len(sources)) or encode(sources, beam)
    )
    for length in lengths:
        cap = translator.codec.spec.output_cap(length)
        longest = Request((3,) * length, cap, translator.codec.framing)
        full = lane.max_sentences(longest, 4)
        search(translator, translator.options.threads * full, length)
    return new_calls()["failed_allocation"], sizes, cuda.free_memory(0)


def recovery(folder):
    """The calls of each step, where another program takes the memory for a moment."""
    translator, runtime_library = opened(folder, threads=1), ctypes.CDLL("libcudart.so.13")
    search(translator, 8, 24)
    taken, release = ctypes.c_void_p(), translator.backend.release_memory
    runtime_library.cudaMalloc(ctypes.byref(taken), ctypes.c_size_t(cuda.free_memory(0)))

    def give_back():
        runtime_library.cudaFree(taken)
        release()

    translator.backend.release_memory = give_back
    steps = calls_by_step()
    search(translator, 2048, 24)
    return steps


def free_memory_by_stage(folder, device, gpus):
    """The free bytes of each GPU: at first, after a job, and after closing."""
    stages = [list(map(cuda.free_memory, gpus))]
    with opened(folder, device) as translator:
        search(translator, 8192, 24)
        stages.append(list(map(cuda.free_memory, gpus)))
    return [*stages, list(map(cuda.free_memory, gpus))]


def refusal(folder, device, wheels=None):
    if wheels:
        cuda.wheels = lambda: wheels
    try:
        opened(folder, device)
    except SampanError as error:
        return str(error)
    return None


def forked(folder):
    """The exit status of a child that expects to be refused, while its parent can go on."""
    translator = opened(folder)
    search(translator, 2, 3)
    if not (child := os.fork()):
        try:
            search(translator, 2, 3)
        except SampanError as error:
            translator.close()
            os._exit(0 if "forked" in str(error) and "forked" in refusal(folder, "cuda") else 2)
        os._exit(1)
    search(translator, 2, 3)
    return os.waitpid(child, 0)[1]


def dask_worker_threads(folder, options, threads):
    """The workers of the translator that a Dask worker with so many threads opens."""
    from sampan.infer.cluster.remote import BundlePlugin

    plugin = BundlePlugin([{path.name: path.read_bytes() for path in folder.iterdir()}], options)
    plugin.setup(SimpleNamespace(state=SimpleNamespace(nthreads=threads), local_directory=None))
    plugin.translate(["abc"])
    return plugin._translator.options.threads
