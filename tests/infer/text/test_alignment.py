"""Markup, cuts and links go by attention. The stand-in model attends by a lexicon."""

import random
import re

import pytest

from sampan.infer import Flag
from sampan.infer.text.checks.structure import keeps_structure, pairs_in
from sampan.infer.text.marked import Kind, Marked, Span
from sampan.models import load
from tests.support.stubs import routed, stub, stub_model, translate

MODEL = {
    "We must open the red door.": "Wir müssen die rote Tür öffnen.",
    "Water runs, and wine cools.": "Es fließt Wasser, und Wein kühlt.",
    "The health system works.": "Das Gesundheitssystem geht.",
    "See it (water).": "Sieh (Wasser).",
    "It is -5%.": "Es sind -5 %.",
    "We must open X1 now.": "Wir müssen jetzt X1 öffnen.",
    "我必须开门。": "I must open the door.",
}
PAIRS = """Wir we, müssen must, die the, Das the, rote red, Tür door, öffnen open, Wasser water,
    fließt runs, und and, Wein wine, kühlt cools, Gesundheitssystem health system, geht works,
    Sieh see it, Es it, sind is, jetzt now, I 我, must 必 须, open 开, door 门"""
LEXICON = dict(pair.strip().split(" ", 1) for pair in PAIRS.split(","))


def aligned(line, *direction, **options):
    return translate(line, MODEL.__getitem__, *direction, lexicon=LEXICON, **options)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (
            "We must <b>open</b> the red <a>door</a>.",
            "Wir müssen die rote <a>Tür</a> <b>öffnen</b>.",
        ),
        (
            "We must open <1>the <2>red</2> door</1>.",
            "Wir müssen <1>die <2>rote</2> Tür</1> öffnen.",
        ),
        ("We must [open the red door](a.md).", "Wir müssen [die rote Tür öffnen](a.md)."),
        ("<b>We must </b>open the _red_ door.", "<b>Wir müssen</b> die _rote_ Tür öffnen."),
        ("The health *system* works.", "Das *Gesundheitssystem* geht."),
        ("<b>W</b>ater runs, and wine cools.", "Es fließt <b>W</b>asser, und Wein kühlt."),
        ("Wa<b>te</b>r runs, and wine cools.", "Es fließt <b>Wasser</b>, und Wein kühlt."),
        ("See [it (water)](a).", "Sieh [(Wasser)](a)."),
        ("It is <b>-5%</b>.", "Es sind <b>-5 %</b>."),
        ("We must <b>open --all</b> now.", "Wir müssen jetzt <b>--all öffnen</b>."),
        ("Water[2] runs,[3] and wine cools.", "Es fließt Wasser[2],[3] und Wein kühlt."),
        ("Water runs, 🙂 and wine cools 🎉.", "Es fließt Wasser, 🙂 und Wein kühlt 🎉."),
        ("We must&nbsp;open the red door.", "Wir müssen&nbsp;die rote Tür öffnen."),
        (r"Water runs,\nand wine cools.", r"Es fließt Wasser,\nund Wein kühlt."),
        ("Water runs, <b>and wine cools.", "Es fließt Wasser, <b>und Wein kühlt."),
    ],
)
def test_the_model_reads_no_markup_and_each_piece_follows_its_words(line, expected):
    result = aligned(line)
    assert (result.text, result.flags) == (expected, ())


@pytest.mark.parametrize(
    "line",
    [
        'He said "go"[2], and (left)<!-- c -->.',
        "See&nbsp;<a>this</a>,&nbsp;<b>that</b> and&nbsp;(those).",
        'He said:&nbsp;"go" <a>home 🙂</a>&nbsp;now.',
        "Read <a>the docs 🙂</a>, or (ask 🙂) us <!-- c -->.",
        "It is 10&nbsp;% more.",
        "Go 🙂\xa0home.",
        "Go<!-- c --> <b>home now. We&nbsp;<i>stay here. So</i> do</b> you.",
    ],
)
def test_where_no_word_moves_no_markup_or_space_does(line):
    written = translate(line, str.upper, lexicon={}).text
    assert re.sub(r"\s", " ", written.lower()) == re.sub(r"\s", " ", line.lower())


def test_markup_follows_chinese_words():
    assert (
        aligned("我必须<b>开</b><i>门</i>。", "zh", "en").text
        == "I must <b>open</b> the <i>door</i>."
    )


def test_two_pairs_around_one_compound_are_flagged_and_not_empty():
    result = aligned("The <a>health</a> <b>system</b> works.")
    assert result.flags == (Flag.TAG,)
    assert "></" not in result.text


def test_without_attention_tags_take_placeholders_or_a_flagged_guess():
    line = "<b>Open</b> the red door."
    losing = {"Open the red door.": "Öffne die rote Tür.", "X1 Open X2 the red door.": "Auf."}
    copying = losing | {"X1 Open X2 the red door.": "X1 Öffne X2 die Tür."}
    assert translate(line, copying.get)[:3:2] == ("<b>Öffne</b> die Tür.", ())
    assert translate(line, losing.get)[:3:2] == ("<b>Öffne</b> die rote Tür.", (Flag.TAG,))


def test_each_candidate_gets_its_markup(checkpoint):
    (result,) = load(checkpoint).translate(["ab <b>cd</b> ef"], n_best=3)
    assert all(text.count("<b>") == text.count("</b>") == 1 for text, _ in result.candidates)


@pytest.mark.parametrize("lexicon", [LEXICON, None], ids=["by attention", "by position"])
def test_a_cut_changes_no_word(lexicon):
    cut = Span(Kind.CUT, 1)
    source = Marked.of("Water runs, ", cut, "and wine cools.")
    result = translate(source, MODEL.__getitem__, lexicon=lexicon)
    assert (result.marked.spans, result.text, result.flags) == ((cut,), MODEL[str(source)], ())
    if lexicon:
        assert result.marked.gaps == ["Es fließt Wasser, ", "und Wein kühlt."]


def test_a_pair_that_a_term_or_a_word_leaves_empty_is_flagged():
    def flags(line):
        return translate(line, str.upper, lexicon={}, glossary={"red door": "Pforte"}).flags

    assert Flag.TAG in flags("Open the <b>red</b> <a>door</a> now.")
    assert Flag.TAG in flags("Open the <b>win</b><a>dow</a> now.")
    assert Flag.TAG not in flags("Open the red <a>door</a> now.")


def test_a_term_is_found_across_a_cut():
    source = Marked.of("Open the red ", Span(Kind.CUT, 1), "door.")
    result = translate(source, lexicon={}, glossary={"red door": "Pforte"})
    assert (result.text.strip(), len(result.marked.spans)) == ("Open the Pforte.", 1)


def test_any_nesting_survives_any_order_of_words():
    chance = random.Random(24)
    words = ["alpha", "bravo", "carol", "delta", "eagle", "flint", "grape", "hotel"]

    def nested(part, numbers):
        """Some words in pairs, and the same in an order that keeps each pair's together."""
        if len(part) == 1:
            source, target = part, part
        else:
            cut = chance.randrange(1, len(part))
            halves = [nested(part[:cut], numbers), nested(part[cut:], numbers)]
            source = [*halves[0][0], " ", *halves[1][0]]
            chance.shuffle(halves)
            target = [*halves[0][1], " ", *halves[1][1]]
        if len(part) == len(words) or chance.random() < 0.6:
            return source, target
        number = next(numbers)
        ends = Span(Kind.OPENING, number), Span(Kind.CLOSING, number)
        return [ends[0], *source, ends[1]], [ends[0], *target, ends[1]]

    for _ in range(50):
        source, target = (Marked.of(*side, ".") for side in nested(words, iter(range(1, 99))))
        result = translate(source, lambda _, text=str(target): text, lexicon={})
        assert result.marked == target
        assert keeps_structure(source, target)
        assert 2 * len(pairs_in(target.spans)) == len(source.spans)


def links_in(source, result):
    return [
        (source[slice(*ours)], result.text[slice(*theirs)]) for ours, theirs in result.alignment
    ]


def test_links_are_ranges_of_the_text_as_given():
    line = "  We must <b>open</b> --all now.\tThe health system works."
    assert aligned(line).alignment == ()
    assert links_in(line, aligned(line, alignment=True)) == [
        ("We", "Wir"),
        ("must", "müssen"),
        ("now", "jetzt"),
        ("--all", "--all"),
        ("open", "öffnen"),
        ("The", "Das"),
        ("health", "Gesundheitssystem"),
        ("system", "Gesundheitssystem"),
        ("works", "geht"),
    ]
    assert translate(line, alignment=True).alignment == ()  # it has no attention


def test_markup_and_links_go_through_english():
    into_german = {"I must open the door.": "Wir müssen die Tür öffnen."}
    legs = [
        stub_model(MODEL.get, "zh", "en", lexicon=LEXICON),
        stub_model(into_german.get, "en", "de", lexicon=LEXICON | {"Wir": "i"}),
    ]
    line = "我必须<b>开</b><i>门</i>。"
    with routed(legs, source="zh", target="de") as translator:
        (result,) = translator.translate([line], alignment=True)
    assert result.text == "Wir müssen die <i>Tür</i> <b>öffnen</b>."
    assert links_in(line, result)[-2:] == [("门", "Tür"), ("开", "öffnen")]


def test_a_sentence_of_too_many_words_still_keeps_its_markup():
    with stub(str.upper, lexicon={}) as translator:
        (result,) = translator.translate(["go " * 600 + "<b>home</b> now"])
    assert result.text.endswith("<b>HOME</b> NOW")
