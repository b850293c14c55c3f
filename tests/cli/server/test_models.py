"""Several models in one server: which it offers, and when it loads and closes them."""

import random
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

from sampan.cli.server import model_pool
from sampan.infer import SampanError
from sampan.infer.loadable import Loadable
from sampan.infer.writing.languages import Directions, Language
from sampan.models import load
from tests.support.marian_models import write_marian
from tests.support.server import answer_on, eventually, raw, serving
from tests.support.stubs import Gate, routed, stub_model


class Reopened(Loadable):
    """A model of 100 bytes from English, which is a new one each time that it is opened."""

    def __init__(self, target, write=None, before_opening=lambda: None):
        self.name, self.target, self.before_opening = f"en-{target}", target, before_opening
        self.write, self.opened = write or f"{{}} {target}".format, []

    @property
    def directions(self):
        return Directions([Language("en")], [Language(self.target)])

    def with_bundle(self, options, use):
        raise NotImplementedError

    def open(self, options, models_at_once):
        self.before_opening()
        model = stub_model(self.write, "en", self.target)
        model.size = 100
        self.opened.append(weakref.ref(model))
        return model


def loaded(server):
    return {name[1] for name in server.metrics() if name[0] == "sampan_model_bytes"}


@pytest.fixture
def offered(registry, tmp_path):
    folder = write_marian(tmp_path / "model")
    for pair in ["fr en", "zh en", "zh_hant en", "en de", "en fr"]:
        registry.add(*pair.split(), folder)
    return registry


def test_with_no_model_named_every_direction_is_offered_and_loads_when_it_is_asked_for(offered):
    with serving(load(device="cpu")) as server:
        onward = ["de", "en", "fr"]
        assert server.languages() == {
            "de": [],
            "en": ["de", "fr"],
            "fr": ["de", "en"],
            "zh": onward,
            "zh-Hant": onward,
        }
        assert loaded(server) == set()
        offered.faults = dict.fromkeys(offered.files, 404)
        assert server.post(q="abc", source="zt", target="de")[0] == 500
        offered.faults = {}
        assert server.text("abc", source="zt", target="de")
        assert loaded(server) == {"firefox:zh-Hant-en", "firefox:en-de"}


def test_lists_of_languages_limit_the_directions_and_load_at_the_start(offered):
    with serving(load(device="cpu"), sources=["zh", "en"], targets=["en", "de"]) as server:
        assert loaded(server) == {"firefox:zh-en", "firefox:en-de"}
        assert server.languages() == {"de": [], "en": ["de"], "zh": ["de", "en"]}
        assert server.post(q="abc", source="fr", target="en")[0] == 400
        _, answer = server.post(q="abc", source="en", target="fr")
        assert "This server has no target language fr. /languages lists" in answer["error"]
        french = "Nous prendrons le bateau demain matin avec les enfants."
        assert server.post(q=french, source="auto", target="en")[0] == 400
        assert loaded(server) == {"firefox:zh-en", "firefox:en-de"}
    with pytest.raises(SampanError, match="glossary"), serving(load(glossary={"a": "b"})):
        pass


def test_the_model_that_was_used_longest_ago_is_closed_and_freed():
    german, french, dutch = models = [Reopened(code) for code in ("de", "fr", "nl")]
    with serving(routed(models), model_bytes=200) as server:
        for target in ("fr", "de", "nl"):
            assert server.text("go", target=target) == f"go {target}"
        assert loaded(server) == {"en-de", "en-nl"}
        eventually(lambda: french.opened[0]() is None)
        assert server.text("go", target="fr") == "go fr"
        assert [len(model.opened) for model in (german, french, dutch)] == [1, 2, 1]


def test_a_model_over_the_limit_stays_until_another_is_needed():
    german, french = Reopened("de"), Reopened("fr")
    with serving(routed([german, french]), model_bytes=50) as server:
        assert [server.text("go", target="de") for _ in range(2)] == ["go de"] * 2
        assert server.text("go", target="fr") == "go fr"
        assert (len(german.opened), loaded(server)) == (1, {"en-fr"})


def test_a_model_in_use_is_not_closed_and_those_in_use_pass_the_limit_by_one_route(monkeypatch):
    gates = {"fr": Gate(), "nl": Gate()}
    models = [Reopened("de"), *(Reopened(code, gate) for code, gate in gates.items())]
    with serving(routed(models), model_bytes=100) as server:
        busy = []
        for code, gate in gates.items():
            busy.append(server.begin(raw(f"q=go&target={code}")))
            assert gate.reached.wait(60)
        assert loaded(server) == {"en-fr", "en-nl"}
        with monkeypatch.context() as patch:
            patch.setattr(model_pool, "MOST_WAIT_SECONDS", 0.01)
            assert server.post(q="go", target="de")[0] == 503
        waiting = server.begin(raw("q=go&target=de"))
        eventually(lambda: server.api.queue.requests == 3)
        gates["fr"].open()
        assert answer_on(waiting)[1]["translatedText"] == "go de"
        gates["nl"].open()
        assert [answer_on(one)[1]["translatedText"] for one in busy] == ["GO", "GO"]


def test_a_slow_load_stalls_no_other_request_and_outlasts_the_client_that_began_it():
    gate = Gate()
    slow = Reopened("fr", before_opening=lambda: gate(""))
    with serving(routed([Reopened("de"), slow, Reopened("nl")])) as server:
        with server.begin(raw("q=go&target=fr")):
            assert gate.reached.wait(60)
            waiting = [server.begin(raw("q=go&target=fr")) for _ in range(40)]  # more than a pool
            eventually(lambda: server.api.queue.requests == 41)
        assert [server.text("go", target=code) for code in ("de", "nl")] == ["go de", "go nl"]
        gate.open()
        assert {answer_on(one)[1]["translatedText"] for one in waiting} == {"go fr"}
        assert len(slow.opened) == 1


def test_a_load_run_over_three_models_with_room_for_two_loses_and_mixes_up_no_answer():
    models = [Reopened(code) for code in ("de", "fr", "nl")]

    def one(number):
        choices = random.Random(number)
        target = choices.choice(models).target
        if choices.random() < 0.2:  # a client that leaves at once
            server.begin(raw(f"q=gone&target={target}")).close()
        assert server.text(f"line {number}", target=target) == f"line {number} {target}"

    with serving(routed(models), model_bytes=200) as server, ThreadPoolExecutor(4) as pool:
        list(pool.map(one, range(80)))
        eventually(lambda: len(loaded(server)) == 2)
        opened = [reference for model in models for reference in model.opened]
        assert len(opened) > 3
        eventually(lambda: sum(reference() is not None for reference in opened) == 2)
