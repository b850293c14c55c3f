import re
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sampan.infer import Flag
from sampan.infer.text import pipeline
from sampan.infer.text.protected import find_spans
from tests.support.stubs import translate

SPANS = [
    *(
        "https://example.org/a-b/c?d=1&e=%20#f",
        "www.example.com/Rio_(city)",
        "ann.lee+x@example.co.jp",
    ),
    *(
        "{name}",
        "{0:>4}",
        "{}",
        "%s",
        "%(n)d",
        "%2$s",
        "%.2f",
        "{{ user.id }}",
        "${HOME}",
        "`ls -l`",
    ),
    *(
        "<b>",
        "</b>",
        '<a href="/x?a>b">',
        "<img src=a.png />",
        r"{\an8}",
        "<v Ann>",
        "<details open>",
        "&nbsp;",
    ),
    *("🙂", "🇯🇵", "1️⃣", "**", "\x1b[1;32m", "\ud83d"),
]
STAND_IN = re.compile(r"X\d|\d0")


def spans(text):
    return [text[start:end] for start, end, _ in find_spans(text)]


@pytest.mark.parametrize("span", [*SPANS, "👨‍👩‍👧", "👋🏿", "https://example.org/wiki/北京"])
@pytest.mark.parametrize("frame", ["See {}.", "({}), then", "请看{}。", "“{}”"])
def test_a_span_is_found_whole_and_without_the_marks_around_it(span, frame):
    assert "".join(spans(frame.replace("{}", span))) == span


@pytest.mark.parametrize(
    "text", ["50% sure, 5%s", "a < b and c > d", "if a<b and c>d", "@ann, R&D"]
)
def test_prose_is_not_protected(text):
    assert spans(text) == []


def test_a_sentence_goes_on_after_a_bare_site():
    assert spans("请访问https://example.org/了解详情。") == ["https://example.org/"]


def test_a_model_that_keeps_stand_ins_may_move_named_ones():
    def model(text):
        assert text == "Send X1 to X2 now."
        return "An X2 X1 senden."

    result = translate("Send {file} to ann@example.org now.", model)
    assert (result.text, result.flags) == ("An ann@example.org {file} senden.", ())


@pytest.mark.parametrize(
    ("line", "written", "expected"),
    [
        (
            "Press <b>here</b>, then go.",
            "Drück X1 hier X2 , dann geh.",
            "Drück <b>hier</b>, dann geh.",
        ),
        ("Open www.example.org now.", "Öffne die X1-Seite.", "Öffne die www.example.org -Seite."),
        ("X1 has %d seats.", "X1 hat 50 Sitze.", "X1 hat %d Sitze."),
    ],
)
def test_spans_come_back_with_the_right_spaces(line, written, expected):
    assert translate(line, lambda _: written).text == expected


def test_lost_stand_ins_fall_back_to_the_text_around_them():
    phrases = {"请写信给": "Write to.", "或者打电话。": "Or call."}
    result = translate(
        "请写信给a@example.org，或者打电话。", lambda t: phrases.get(t, "?"), "zh", "en"
    )
    assert (result.text, result.flags) == ("Write to a@example.org, Or call.", (Flag.PROTECTED,))


@given(
    st.lists(st.sampled_from(SPANS), min_size=1, max_size=10, unique=True),
    st.sampled_from([("en", "de", " word "), ("zh", "en", "，好，"), ("en", "zh", " go. Now ")]),
    st.sampled_from(
        [
            str,
            lambda text: STAND_IN.sub("", text),
            lambda text: STAND_IN.sub(r"\g<0> \g<0>", text),
            lambda text: " ".join(reversed(re.findall(r"X\d|\d0|[a-z好]+", text))),
        ]
    ),
)
def test_spans_survive_a_model_that_deletes_doubles_or_reorders_them(chosen, direction, model):
    source, target, filler = direction
    found = spans(translate(filler + filler.join(chosen) + filler, model, source, target).text)
    assert sorted(found) == sorted(chosen)
    ordered = [span for span in chosen if span[0] == "<" or span in ("%s", "%.2f", "{}")]
    assert [span for span in found if span in ordered] == ordered


@pytest.mark.parametrize("end", ["", "。"], ids=["phrases", "sentences"])
def test_a_line_of_many_parts_is_worked_through_in_bounded_groups(monkeypatch, end):
    monkeypatch.setattr(pipeline, "_MOST_TASKS", 100)
    line = "".join(f"😀{chr(0x4E00 + index)}{end}" for index in range(4000))
    translate("好😀好", source="zh", target="en")  # loads what is loaded once
    tracemalloc.start()
    result = translate(line, lambda text: "ok", source="zh", target="en")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (result.text.count("😀"), result.text.count("ok")) == (4000, 4000)
    assert peak < 4000 * 1500
