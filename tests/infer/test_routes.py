"""Routes among several models, and what survives the way through English."""

import asyncio
import logging
import re
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from sampan.infer import Flag, SampanError, window
from sampan.infer.jobs.job import Job, run_job
from sampan.infer.loadable import Loadable
from tests.support.jobs import Model
from tests.support.stubs import Gate, routed, stub_model

INTO_ENGLISH = {"ouvre": "open", "la": "the", "porte": "door", "rouge": "red", "bac": "tub"}
INTO_GERMAN = {"open": "öffne", "the": "die", "door": "Pforte", "red": "rote", "tub": "Wanne"}


def by_words(words):
    return lambda text: re.sub(r"\w+", lambda word: words.get(word[0], word[0]), text)


def models(*pairs):
    """For each pair, a model that adds the pair to its text."""
    return [stub_model(f"{{}} {pair}".format, *pair.split(">")) for pair in pairs]


def pivot(first=None, second=None, digests=("one", "two"), **options):
    """A translator from French to German."""
    legs = [
        stub_model(first or by_words(INTO_ENGLISH), "fr", "en", digests[0]),
        stub_model(second or by_words(INTO_GERMAN), "en", "de", digests[1]),
    ]
    return routed(legs, source="fr", target="de", **options)


def one(translator, line, **options):
    return translator.translate([line], **options)[0]


class Counted(Loadable):
    """A model that counts how often it is opened."""

    def __init__(self, pair, before_opening=lambda: None):
        (self.model,), self.name, self.openings = models(pair), pair, 0
        self.before_opening = before_opening

    @property
    def directions(self):
        return self.model.directions

    def with_bundle(self, options, use):
        raise NotImplementedError

    def open(self, options, models_at_once):
        self.before_opening()
        self.openings += 1
        return self.model


@pytest.mark.parametrize(
    ("pairs", "source", "target", "way"),
    [
        ("fr>en fra>eng", "fr", "en", "fr>en"),
        ("fra>eng fr>en", "fr", "en", "fra>eng"),
        ("fr>en en>de fr>de", "fr", "de", "fr>de"),
        ("en>de fr>en", "fr", "de", "fr>en en>de"),
        ("fra_Latn>eng_Latn en_XX>de_DE", "French", "german", "fra_Latn>eng_Latn en_XX>de_DE"),
        ("mul>en en>de", "pl", "de", "mul>en en>de"),
        ("fr>en de>es", None, "es", "de>es"),
        ("fr>en de>es", "fr", None, "fr>en"),
    ],
)
def test_a_direction_takes_the_first_model_or_else_goes_through_english(pairs, source, target, way):
    with routed(models(*pairs.split())) as translator:
        assert one(translator, "mot", source=source, target=target, raw=True).text == f"mot {way}"


@pytest.mark.parametrize(
    ("source", "target", "message"),
    [
        ("it", "de", "no source language it. They take fr, en, es."),
        ("fr", "it", "no target language it. They take en, de."),
        ("fr", "fr-CA", "no target language fr-CA"),
        ("es", "de", "no target language de. They take pt."),
        (None, "de", "several source languages: give the source parameter. They take fr, en."),
        ("fr", None, "several target languages: give the target parameter. They take en, de."),
    ],
)
def test_a_direction_with_no_route_or_several_lists_the_choices(source, target, message):
    translator = routed(models("fr>en", "en>de", "en>fr", "es>pt"))
    with pytest.raises(SampanError, match=f"These models have {message}"):
        translator.stream([], source=source, target=target)


@pytest.mark.parametrize("options", [{"source": "it"}, {"target": "it"}])
def test_a_wrong_language_is_refused_before_any_model_loads(options):
    lazy = [Counted("fr>en"), Counted("en>de")]
    with pytest.raises(SampanError, match="language it"):
        routed(lazy, **options)
    assert [model.openings for model in lazy] == [0, 0]


def test_a_model_that_states_no_language_cannot_take_the_routes_of_others():
    with pytest.raises(SampanError, match="does not state its languages"):
        routed(models("mul>mul", "en>de"), source="en", target="de")


def test_the_route_is_told_once(caplog):
    with caplog.at_level(logging.INFO), pivot() as translator:
        one(translator, "porte"), one(translator, "rouge")
        one(routed(models("fr>en")), "porte")
    told = "Translating French to German through English, with fr-en and then en-de."
    assert caplog.messages == [told]


def test_a_model_loads_once_when_it_is_first_needed_and_stalls_no_other():
    gate = Gate()
    lazy = [Counted("fr>en"), Counted("en>de", lambda: gate("")), Counted("es>en")]
    with routed(lazy) as translator, ThreadPoolExecutor(3) as pool:
        assert [model.openings for model in lazy] == [0, 0, 0]
        waiting = [pool.submit(one, translator, "mot", source="fr", target="de") for _ in range(3)]
        assert gate.reached.wait(60)
        assert one(translator, "mot", source="fr", target="en").text == "mot fr>en"
        gate.open()
        assert {call.result().text for call in waiting} == {"mot fr>en en>de"}
    with pytest.raises(SampanError, match="closed"):
        one(translator, "mot", source="es", target="en")
    assert [model.openings for model in lazy] == [1, 1, 0]
    assert not any(model.model.scheduler.backends for model in lazy[:2])


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("ouvre la <b>porte</b> rouge", "öffne die <b>Pforte</b> rote"),
        ("  - ouvre `la porte` {n}\tla %s", "  - öffne `la porte` {n}\tdie %s"),
        ("[la porte](la/porte.md) &amp; rouge", "[die Pforte](la/porte.md) &amp; rote"),
        ("« ouvre la porte »", "« öffne die Pforte »"),
        ("{n, plural, one {# porte} other {la}}", "{n, plural, one {# Pforte} other {die}}"),
        ("", ""),
    ],
)
def test_markup_is_as_with_one_model(line, expected):
    both = by_words({word: INTO_GERMAN[english] for word, english in INTO_ENGLISH.items()})
    with pivot() as translator, routed([stub_model(both, "fr", "de")]) as direct:
        assert one(translator, line).text == one(direct, line).text == expected


def drops_placeholders(text):
    return re.sub(r"X\d", "", text)


@pytest.mark.parametrize("leg", ["first", "second"])
def test_what_either_model_loses_of_protected_text_comes_back(leg):
    with pivot(**{leg: drops_placeholders}) as translator:
        result = one(translator, "une {chose} de https://example.org/a ici")
    assert result.text == "une {chose} de https://example.org/a ici"
    assert Flag.PROTECTED in result.flags


def test_a_term_goes_from_the_source_to_the_target_whatever_english_makes_of_it():
    with pivot(glossary={"bac": "Fähre", "rouge": ""}) as translator:
        assert one(translator, "ouvre la bac rouge").text == "öffne die Fähre rouge"
        assert one(translator, "la tub", glossary={"door": "Tor"}).text == "die Wanne"
        assert one(translator, "la porte", glossary={"door": "Tor"}).text == "die Pforte"
        with pytest.raises(SampanError, match="glossary is for de, and this call is to en"):
            one(translator, "bac", target="en")


@pytest.mark.parametrize("leg", ["first", "second"])
@pytest.mark.parametrize(
    ("model", "flag"),
    [
        (lambda text: text.replace("12", "13"), Flag.NUMBER),
        (lambda text: f"{text} 𓀀", Flag.UNKNOWN),
        (str, Flag.UNCHANGED),
        (lambda text: "", Flag.UNTRANSLATED),
    ],
)
def test_a_flag_of_either_leg_reaches_the_result(leg, model, flag):
    with pivot(**{leg: model}) as translator, pivot() as sound:
        assert flag in one(translator, "ouvre la porte 12").flags
        assert not one(sound, "ouvre la porte 12").flags


def test_a_source_that_the_first_model_left_is_not_taken_for_english():
    with pivot(lambda text: "", str.upper) as translator:
        assert one(translator, "la porte").text == "la porte"


def test_english_is_split_into_sentences_again_and_only_the_models_english_goes_on():
    second = Model()
    legs = [stub_model(lambda _: "He came. She left.", "zh", "en"), stub_model(second, "en", "de")]
    with routed(legs, source="zh", target="de") as translator:
        results = translator.translate(["他来了，她走了。", "pip install tea"])
    assert [result.text for result in results] == ["HE CAME. SHE LEFT.", "pip install tea"]
    assert sorted(second.seen) == ["He came.", "She left."]


def test_streams_and_coroutines_keep_their_order_across_windows(monkeypatch):
    monkeypatch.setattr(window, "WINDOW_LINES", 3)
    lines = [f"la <b>porte</b> {n}" if n % 4 else None for n in range(40)]
    expected = [line and f"die <b>Pforte</b> {n}" for n, line in enumerate(lines)]
    with pivot() as translator:
        for results in translator.stream(lines), asyncio.run(translator.translate_async(lines)):
            assert [result.text for result in results] == expected


def test_both_legs_work_at_once(monkeypatch):
    monkeypatch.setattr(window, "WINDOW_LINES", 1)
    second_is_at_work, first_has_gone_on = Event(), Event()

    def first(text):
        if text == "deux":
            assert second_is_at_work.wait(60)
            first_has_gone_on.set()
        return text

    def second(text):
        second_is_at_work.set()
        assert first_has_gone_on.wait(60)
        return text.upper()

    with pivot(first, second) as translator:
        assert [result.text for result in translator.translate(["un", "deux"])] == ["UN", "DEUX"]


def test_a_job_resumes_only_with_both_of_its_models(tmp_path, monkeypatch):
    monkeypatch.setattr(window, "WINDOW_LINES", 2)
    (tmp_path / "in").write_text("".join(f"la porte {n}\n" for n in range(12)))
    job = Job(inputs=[tmp_path / "in"], output=tmp_path / "out")
    with pytest.raises(KeyboardInterrupt):
        run_job(job, lambda: pivot(second=Model(stop_at="the door 9")))

    direct = routed([stub_model(str, "fr", "de", "one")])
    for other in direct, pivot(digests=("new", "two")), pivot(digests=("one", "new")):
        (error,) = run_job(job, lambda other=other: other).errors
        assert "The model has changed" in str(error)
    second = Model()
    assert not run_job(job, lambda: pivot(second=second)).errors
    assert sorted(second.seen) == sorted(f"the door {n}" for n in range(8, 12))
    assert (tmp_path / "out").read_text().splitlines()[::11] == ["THE DOOR 0", "THE DOOR 11"]


def test_a_job_needs_one_target(tmp_path):
    (tmp_path / "in").write_text("la porte\n")
    with pytest.raises(SampanError, match="give the target parameter"):
        run_job(Job(inputs=[tmp_path / "in"]), lambda: routed(models("fr>en", "en>de")))
