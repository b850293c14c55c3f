"""One translator for many callers: directions, missing values, asyncio, pickles and forks."""

import asyncio
import copy
import gc
import pickle
import shutil
import sys
import threading
import traceback
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from sampan.infer import SampanError, Translator, window
from sampan.infer.text import pipeline
from sampan.models import export, load
from sampan.models.loading import load_directed
from tests.support import hub_models
from tests.support.checkpoints import random_lines
from tests.support.scripts import python
from tests.support.stubs import Gate, stub

LINES = hub_models.SENTENCES[:4]


def texts(results):
    return [result.text for result in results]


@pytest.fixture(scope="module")
def t5(tmp_path_factory):
    """The bundle of a model from English to German and French."""
    folder = tmp_path_factory.mktemp("t5")
    hub_models.saved(hub_models.t5, folder)
    export(folder, folder / "bundle", precision="fp32", source="en")
    return folder / "bundle"


@pytest.mark.parametrize("build", [hub_models.t5, hub_models.nllb])
def test_a_direction_for_a_call_is_as_one_for_a_translator(tmp_path, build):
    hub_models.saved(build, tmp_path)
    with load(tmp_path, device="cpu") as anywhere:
        found = {}
        for target in ("de", "fr"):
            with load(tmp_path, device="cpu", source="en", target=target) as fixed:
                found[target] = texts(fixed.translate(LINES))
                assert texts(fixed.translate(LINES, target="de")) == found["de"]
            assert texts(anywhere.translate(LINES, source="en", target=target)) == found[target]
        assert found["de"] != found["fr"]
        german, french = (anywhere._codecs(anywhere.router.route("en", own))[0] for own in found)
        assert german.source_tokenizer is french.source_tokenizer


def test_a_direction_that_is_open_or_unknown_is_refused(t5):
    with Translator(t5) as translator:
        with pytest.raises(SampanError, match="give the target parameter"):
            translator.stream(LINES)
        with pytest.raises(SampanError, match="no target language ja"):
            translator.translate(LINES, target="ja")
    with pytest.raises(SampanError, match="no target language ja"):
        Translator(t5, target="ja")
    with pytest.raises(SampanError, match="give the target parameter"):
        load_directed(t5)


@pytest.mark.parametrize(("opened", "message"), [(None, "several targets"), ("de", "de, .* to fr")])
def test_a_glossarys_translations_never_reach_another_language(t5, opened, message):
    with Translator(t5, target=opened, glossary={"house": "Haus"}) as translator:
        with pytest.raises(SampanError, match=message):
            translator.translate(["house"], target="fr")
        own = {"house": "maison"}
        assert texts(translator.translate(["house"], target="fr", glossary=own)) == ["maison"]
        assert texts(translator.translate(["house"], target="fr", glossary=None)) != ["Haus"]
    with Translator(t5, target=opened, glossary={"Sampan": "Sampan"}) as translator:
        assert texts(translator.translate(["Sampan"], target="fr")) == ["Sampan"]


def test_missing_values_keep_their_places(monkeypatch):
    monkeypatch.setattr(window, "WINDOW_LINES", 2)
    missing = [None, float("nan"), np.float32("nan"), type("NAType", (), {})()]
    lines = [missing[0], "one", np.str_("two"), *missing[1:], "", "three", None]
    with stub(str.upper) as translator:
        for results in translator.translate(lines), asyncio.run(translator.translate_async(lines)):
            assert texts(results) == [None, "ONE", "TWO", *missing[1:], "", "THREE", None]


@pytest.mark.parametrize("item", [7, 1.5, b"secret", ["secret"], np.array([1, 2])])
def test_any_other_item_is_an_error_with_its_index(item):
    with stub() as translator, pytest.raises(SampanError, match="index 2 is of type") as raised:
        translator.translate(["one", None, item])
    assert "secret" not in str(raised.value)


def test_a_panic_in_rust_is_an_ordinary_error_without_the_text(monkeypatch):
    class PanicException(BaseException):
        pass

    def panic(line, *_):
        raise PanicException(line)

    monkeypatch.setattr(pipeline, "split_text", panic)
    with stub() as translator, pytest.raises(SampanError, match="crashed") as raised:
        translator.translate(["secret".upper()])
    assert "SECRET" not in "".join(traceback.format_exception(raised.value))


def test_async_calls_equal_plain_ones_and_an_error_stays_with_its_caller(bundle, monkeypatch):
    monkeypatch.setattr(window, "WINDOW_LINES", 2)
    calls = [random_lines(5, seed=seed) for seed in range(6)]

    async def everyone(translator):
        waiting = map(translator.translate_async, [*calls, ["abc", "def", "ghi", 7]])
        return await asyncio.gather(*waiting, return_exceptions=True)

    with Translator(bundle, threads=2) as translator:
        *found, error = asyncio.run(everyone(translator))
        assert list(map(texts, found)) == [texts(translator.translate(own)) for own in calls]
    assert "index 3" in str(error)


def test_waiting_calls_hold_neither_the_loop_nor_a_thread(monkeypatch):
    gate, split, threads = Gate(), pipeline.split_text, []

    def spy(*arguments):
        threads.append(threading.current_thread())
        return split(*arguments)

    async def main(translator):
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        calls = asyncio.gather(*(translator.translate_async([f"line {n}"]) for n in range(20)))
        await asyncio.sleep(0)
        await asyncio.to_thread(gate.reached.wait)  # the one thread is free while they all wait
        assert len(threads) == 20
        gate.open()
        return await calls

    monkeypatch.setattr(pipeline, "split_text", spy)
    with stub(gate) as translator:
        found = asyncio.run(main(translator))
    assert list(map(texts, found)) == [[f"LINE {n}"] for n in range(20)]
    assert threading.current_thread() not in threads


def test_long_texts_are_prepared_one_at_a_time_and_hold_up_no_shorter_one(monkeypatch):
    gate, split, interval = Gate(), pipeline.split_text, sys.getswitchinterval()

    def slow_if_long(found, *rest):
        if len(found.masked) > 40_000:
            gate("")
        return split(found, *rest)

    async def main(translator):
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        long = asyncio.gather(*(translator.translate_async(["go" + " " * 40_000]) for _ in "abc"))
        await asyncio.sleep(0)
        await asyncio.to_thread(gate.reached.wait)
        assert sys.getswitchinterval() < interval
        for text in ("a short one", "A longer one. " * 200):
            assert texts(await translator.translate_async([text])) == [text.upper()]
        assert len(gate.seen) == 1
        gate.open()
        return await long

    monkeypatch.setattr(pipeline, "split_text", slow_if_long)
    with stub(str.upper) as translator:
        assert [result.text.strip() for (result,) in asyncio.run(main(translator))] == ["GO"] * 3
    assert sys.getswitchinterval() == interval


@pytest.mark.parametrize("is_reading", [False, True])
def test_cancelling_drops_the_queued_work(monkeypatch, is_reading):
    monkeypatch.setattr(window, "WINDOW_LINES", 1)
    gate, reading = Gate(), Gate()

    def lines():
        yield "dropped"
        yield reading("dropped too") if is_reading else "dropped too"

    async def main(translator):
        pool = ThreadPoolExecutor(1)
        asyncio.get_running_loop().set_default_executor(pool)
        first = asyncio.create_task(translator.translate_async(["first"]))
        await asyncio.sleep(0)
        assert gate.reached.wait(60)
        second = asyncio.create_task(translator.translate_async(lines()))
        await asyncio.sleep(0)
        await (asyncio.sleep(0) if is_reading else asyncio.to_thread(int))
        assert not is_reading or reading.reached.wait(60)
        second.cancel()
        await asyncio.wait([second])
        reading.open()
        await asyncio.to_thread(int)
        gate.open()
        return await first + await translator.translate_async(["last"])

    with stub(gate) as translator:
        assert texts(asyncio.run(main(translator))) == ["FIRST", "LAST"]
    assert gate.seen == ["first", "last"]


def test_a_call_that_is_cancelled_before_it_has_a_thread_reads_nothing():
    busy, lines = Gate(), iter(["unread"])

    async def main(translator):
        asyncio.get_running_loop().set_default_executor(pool := ThreadPoolExecutor(1))
        pool.submit(busy, "")
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(translator.translate_async(lines), 0.01)
        busy.open()

    with stub() as translator:
        asyncio.run(main(translator))
    assert list(lines) == ["unread"]


def test_an_abandoned_stream_drops_its_queued_work(monkeypatch):
    monkeypatch.setattr(window, "WINDOW_LINES", 1)
    gate = Gate()
    with stub(gate) as translator, ThreadPoolExecutor(1) as pool:
        first = pool.submit(translator.translate, ["first"])
        assert gate.reached.wait(60)
        stream = translator.stream(["", "dropped", "unread"])
        assert next(stream).text == ""
        del stream
        gate.open()
        assert texts(first.result() + translator.translate(["last"])) == ["FIRST", "LAST"]
    assert gate.seen == ["first", "last"]


def test_the_program_ends_with_no_daemon_thread_inside_a_tokenizer(bundle):
    script = """
import atexit, contextlib, sys, threading, time
atexit.register(lambda: (print("end"), caller.join()))  # which runs last
from sampan.infer import SampanError, Translator
from sampan.infer.text import pipeline

def split_text(found, *rest, split=pipeline.split_text):
    line = found.masked
    inside.set()
    time.sleep(0.2)
    print(line)
    return split(found, *rest)

def call():
    for line in ("abc", "def"):
        with contextlib.suppress(SampanError):
            translator.translate([line])

inside, translator, pipeline.split_text = threading.Event(), Translator(sys.argv[1]), split_text
(caller := threading.Thread(target=call, daemon=True)).start()
inside.wait()
"""
    assert python(script, bundle) == "abc\nend\n"


def test_a_pickle_is_the_same_in_any_process_and_tells_options_apart(bundle):
    script = """
import pickle, sys
from sampan.infer import Translator
translator = Translator(sys.argv[1], glossary={"b": "y", "a": "x"}, beam_size=2)
translator.translate(["abc"])
print(pickle.dumps(translator).hex())
"""
    theirs = bytes.fromhex(python(script, bundle))
    with Translator(bundle, beam_size=2, glossary={"a": "x", "b": "y"}) as ours:
        assert pickle.dumps(ours) == theirs
        expected = ours.translate(["a abc"])
    assert pickle.loads(theirs).translate(["a abc"]) == expected
    assert pickle.dumps(Translator(bundle, beam_size=2, glossary={"a": "x"})) != theirs


def test_tasks_that_unpickle_in_turn_or_at_once_load_the_weights_once(bundle):
    with Translator(bundle, length_penalty=0.25) as original:
        pickled = pickle.dumps(original)

    def task(_):
        with pickle.loads(pickled) as translator:
            assert translator.translate(["abc"])[0].text
            return translator.backend

    with ThreadPoolExecutor(3) as pool:
        assert len(set(pool.map(task, range(9)))) == 1


def test_copies_close_one_by_one_and_the_last_frees_the_model(bundle):
    original = Translator(bundle, length_penalty=0.5)
    other, session = copy.deepcopy(original), weakref.ref(original.backend.decoder.inner)
    original.close()
    with pytest.raises(SampanError, match="closed"):
        original.translate(["abc"])
    assert other.translate(["abc"])[0].text
    other.close()
    gc.collect()
    assert session() is None


def test_a_pickle_refuses_another_bundle_at_its_path(bundle, t5, tmp_path):
    with Translator(shutil.copytree(bundle, tmp_path / "bundle")) as translator:
        pickled = pickle.dumps(translator)
    shutil.rmtree(tmp_path / "bundle")
    with pytest.raises(SampanError, match="No bundle at"):
        pickle.loads(pickled)
    shutil.copytree(t5, tmp_path / "bundle")
    with pytest.raises(SampanError, match="not the bundle that this translator was pickled with"):
        pickle.loads(pickled)


def test_telemetry_goes_off_where_the_host_imported_onnxruntime_first(bundle):
    script = """
import sys, onnxruntime
onnxruntime.disable_telemetry_events = lambda: print("off")
from sampan.infer import Translator
Translator(sys.argv[1])
"""
    assert python(script, bundle) == "off\n"
