"""A translator in a forked child. Each case runs in a process of its own."""

import os

import pytest

from sampan.models import export
from tests.support import hub_models
from tests.support.scripts import python

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

PREAMBLE = """
import multiprocessing, os, pickle, signal, sys, threading, traceback
from sampan.infer import SampanError, Translator, window

def in_a_child(work):
    if not (child := os.fork()):
        signal.alarm(30)
        try:
            work()
        except BaseException:
            traceback.print_exc()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0, "the child hung"

def texts(translator, lines=("We leave at 7.", "Go")):
    return [result.text for result in translator.translate(lines)]
"""


def run(script, *arguments):
    python(PREAMBLE + script, *arguments)


@pytest.fixture(scope="module")
def t5(tmp_path_factory):
    """A bundle whose tokenizer is from the tokenizers library, which has threads of its own."""
    folder = tmp_path_factory.mktemp("t5")
    hub_models.saved(hub_models.t5, folder)
    export(folder, folder / "bundle", source="en", target="de")
    return folder / "bundle"


@pytest.mark.parametrize("latency", ["", "latency"])
def test_a_child_translates_and_closes_and_the_parent_goes_on(t5, latency):
    script = """
translator = Translator(sys.argv[1], threads=2, latency=bool(sys.argv[2]))
expected = texts(translator)

def check():
    assert texts(translator) == expected

in_a_child(lambda: (check(), in_a_child(check), translator.close()))
check()
"""
    run(script, t5, latency)


def test_a_pool_carries_the_pickle_and_uses_the_parents_weights(bundle):
    script = """
def task(translator):
    return texts(translator), id(translator.backend)

translator = Translator(sys.argv[1], threads=1)
expected = task(translator)
with multiprocessing.get_context("fork").Pool(2) as pool:
    assert pool.map_async(task, [translator] * 4, 1).get(30) == [expected] * 4
"""
    run(script, bundle)


def test_a_fork_waits_for_a_thread_that_holds_a_lock_in_the_text_pipeline(bundle):
    script = """
import time
from sampan.infer.text import pipeline

lock, held, split = threading.Lock(), threading.Event(), pipeline.split_text

def locking(*arguments):
    with lock:
        held.set()
        time.sleep(0.1)
    return split(*arguments)

pipeline.split_text = locking
translator = Translator(sys.argv[1])
threading.Thread(target=texts, args=[translator]).start()
held.wait()
in_a_child(lambda: texts(translator))
"""
    run(script, bundle)


def test_forks_amid_other_threads_calls_never_hang(t5):
    script = """
translator, stop = Translator(sys.argv[1], threads=2), threading.Event()

def busy():
    while not stop.is_set():
        texts(translator)

threads = [threading.Thread(target=busy) for _ in range(3)]
for thread in threads:
    thread.start()
try:
    for _ in range(15):
        in_a_child(lambda: texts(translator))
finally:
    stop.set()
"""
    run(script, t5)


def test_a_stream_that_was_begun_before_the_fork_does_not_hang(bundle):
    script = """
window.WINDOW_LINES = 200
translator = Translator(sys.argv[1], threads=1)
stream = translator.stream([""] * 200 + [f"abc def {n} ghi" for n in range(200)])
next(stream)

def finish():
    try:
        assert len(list(stream)) == 399
    except SampanError as error:
        assert "fork" in str(error)

in_a_child(finish)
assert len(list(stream)) == 399
"""
    run(script, bundle)
