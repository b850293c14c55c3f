"""What is left out is translated again or flagged, and given translations are scored."""

import pytest

from sampan.infer import Flag, SampanError
from tests.support.stubs import routed, stub, stub_model, translate

LINE = "The house is small; the garden is large, and the river is near."


def first_clause(text):
    """A model that stops at its first mark."""
    return text.replace(";", ",").partition(",")[0].rstrip(".").swapcase() + "."


def test_dropped_clauses_are_translated_on_their_own():
    result = translate(
        LINE, lambda text: first_clause(text).lower().replace("is", "iss"), lexicon={"iss": "is"}
    )
    assert result[:3:2] == (LINE.lower().replace("is", "iss"), ())


def test_a_dropped_first_or_middle_clause_comes_back_too():
    def model(text):
        return text.replace("the garden is large, and", "and").replace("The house is small; ", "")

    assert translate(LINE, model, lexicon={}).text == LINE


def test_clauses_that_the_model_made_sentences_of_stay_so():
    model = {
        "房子很小啊，花园非常大呀。": "House.",
        "房子很小啊，": "House.",
        "花园非常大呀。": "Large garden.",
    }
    lexicon = {"House": "房 子 很 小 啊", "Large": "非 常 大 呀", "garden": "花 园"}
    result = translate("房子很小啊，花园非常大呀。", model.get, "zh", "en", lexicon=lexicon)
    assert result[:3:2] == ("House. Large garden.", ())


@pytest.mark.parametrize(
    "line", ["The house beside the river is small.", "The house, by the river."]
)
def test_what_is_still_missing_is_flagged(line):
    result = translate(line, lambda text: "THE HOUSE." if "house" in text else "", lexicon={})
    assert (result.text, Flag.OMITTED in result.flags) == ("THE HOUSE.", True)


@pytest.mark.parametrize("options", [{"lexicon": {}, "raw": True}, {"lexicon": None}])
def test_raw_output_and_a_model_without_attention_are_left_alone(options):
    result = translate(LINE, first_clause, **options)
    assert (result.text, Flag.OMITTED in result.flags) == (first_clause(LINE), False)


def test_copied_text_has_no_score():
    results = stub(str.upper).translate(["Go on.", "x = f(1);", "", None, "Go on.\nx = f(1);"])
    assert [result.score is None for result in results] == [False, True, True, True, False]
    assert results[-1].score == results[0].score


def test_a_given_translation_gets_the_score_that_a_search_would_give_it():
    sources = ["He has 5 cats."] * 3 + ["", None]
    with stub(lambda text: text.replace("has", "hat")) as translator:
        (own,) = translator.translate(sources[:1])
        found = translator.score(sources, [own.text, "Er hat 6 Katzen.", "", "Ja.", None])
    assert found[0] == own
    assert found[1].score < own.score
    assert [result.flags for result in found[1:3]] == [
        (Flag.NUMBER,),
        (Flag.NUMBER, Flag.UNTRANSLATED),
    ]
    assert (found[3].score, found[4].score) == (-30, None)


def test_a_pair_that_is_too_long_is_scored_in_pieces():
    (result,) = stub(str.upper).score(["go on " * 100], ["so " * 5000])
    assert {Flag.SPLIT} <= set(result.flags)
    assert result.score < 0


def test_through_english_the_last_model_scores():
    legs = [
        stub_model(lambda _: "Good.", "zh", "en"),
        stub_model({"Good.": "Gut."}.get, "en", "de"),
    ]
    right, wrong = routed(legs, source="zh", target="de").score(["好。"] * 2, ["Gut.", "Nie."])
    assert right.score == pytest.approx(-0.1)
    assert wrong.score < -1


@pytest.mark.parametrize(
    ("arguments", "message"), [((["a", "b"], ["a"]), "2 sources, but 1"), ((["a"], "a"), "list")]
)
def test_lists_that_do_not_match_are_refused(arguments, message):
    with pytest.raises(SampanError, match=message):
        stub().score(*arguments)


def test_a_long_list_is_not_peeled_an_item_at_a_time():
    read = []
    line = ", ".join(f"word {letter}{letter}o" for letter in "bcdfghklmnpqrst") + "."
    result = translate(line, lambda text: read.append(text) or first_clause(text), lexicon={})
    assert (len(read), Flag.OMITTED in result.flags) == (9, True)
