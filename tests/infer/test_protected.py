import re
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sampan.infer import Flag
from sampan.infer.text import pipeline
from sampan.infer.text.protected import find_spans
from sampan.infer.writing.verbatim import open_block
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
    *("<code>go home</code>", "``a`b``", "$a^2 + b$", r"\(x\)", "$$x$$", r"\alpha", r"\u00e9"),
    *(r"C:\My Files\a.txt", r"\\host\share", "~/bin/go", "/etc/hosts", "../a.md", "src/app.py"),
    *("<o'hara@example.org>", "https://example.org/서울", "&frac34;", "<3/>", "<!-- a > b -->"),
    *("%G", "%*.*f", "%llu", "%1", "%HOME%", "{first name}", "{% if a %}", "<%= a %>", "$USER"),
    *("\x1b[?25l", "\x1b]0;title\x07", r"\033[0m", "(&S)", "<input required>"),
]
PLACEHOLDER = re.compile(r"X\d|\d0")


def spans(text):
    return [text[start:end] for start, end, _ in find_spans(text)]


@pytest.mark.parametrize("span", [*SPANS, "👨‍👩‍👧", "👋🏿", "https://example.org/wiki/北京"])
@pytest.mark.parametrize("frame", ["See {}.", "({}), then", "请看{}。", "“{}”"])
def test_a_span_is_found_whole_and_without_the_marks_around_it(span, frame):
    assert "".join(spans(frame.replace("{}", span))) == span


@pytest.mark.parametrize(
    "text",
    [
        "50% sure, 5%s",
        "a < b and c > d",
        "if a<b and c>d",
        "@ann, R&D",
        "and/or, he/she/it, km/h",
        "$5 or $6",
        "$5, in US$",
        "10$ or 20$",
        "5 % des",
        "<Press any key>",
        "[1][2]",
        "2 * 3 * 4",
        "snake_case_name",
        "男/女/其他",
        "若x<y则y>x",
        "I paid $9; he paid 20$.",
        "Marks&Spencer",
        "It`s late and we can`t stay.",
        "``Stay,'' he said. ``No,'' I said.",
        "A `hot' or a `cold' day",
    ],
)
def test_prose_is_not_protected(text):
    assert spans(text) == []


def test_a_link_ends_at_an_escaped_quotation_mark_or_bracket():
    link = "https://example.org/?a=1&amp;b=2"
    assert spans(f"&quot;{link}&quot; {link}&gt;") == ["&quot;", link, "&quot;", link, "&gt;"]


def test_a_sentence_goes_on_after_a_bare_site():
    assert spans("请访问https://example.org/了解详情。") == ["https://example.org/"]


def test_a_model_that_keeps_placeholders_may_move_named_ones():
    def model(text):
        assert text == "Send X1 to X2 now."
        return "An X2 X1 senden."

    result = translate("Send {file} to ann@example.org now.", model)
    assert (result.text, result.flags) == ("An ann@example.org {file} senden.", ())


@pytest.mark.parametrize(
    ("line", "written", "expected"),
    [
        ("Press <i/>, then go.", "Drück X1 , dann geh.", "Drück <i/>, dann geh."),
        ("Open www.example.org now.", "Öffne die X1-Seite.", "Öffne die www.example.org -Seite."),
        ("X1 has %d seats.", "X1 hat 50 Sitze.", "X1 hat %d Sitze."),
    ],
)
def test_spans_come_back_with_the_right_spaces(line, written, expected):
    assert translate(line, lambda _: written).text == expected


@pytest.mark.parametrize(
    "span",
    ['<img src="data:image/png;base64,{}">', "`{}`", "<script>{}</script>", "{{% {} %}}", "${}^2$"],
)
def test_a_span_may_be_of_any_length(span):
    assert spans(f"See {(long := span.format('aB+/' * 25_000))} now") == [long]


@pytest.mark.parametrize(
    ("line", "closing"),
    [("```py", "```"), ("> ~~~", "> ~~~"), ("a <pre>", "b</PRE>"), ("$$", "$$"), ("<!--", "-->")],
)
def test_a_block_that_a_line_leaves_open_is_closed_by_a_later_one(line, closing):
    assert open_block(line).search(closing)
    assert not open_block(line).search("text")
    assert open_block(f"{line}\ntext\n{closing}") is None


WORDS = {"red": "rot", "the red door": "die rote Tür", "Open the red door.": "Öffne die rote Tür."}


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("Open <1>the <2>red</2> door</1>.", "Öffne <1>die <2>rote</2> Tür</1>."),
        ("Open [the red door](../red-door.md).", "Öffne [die rote Tür](../red-door.md)."),
        ("Open the **red** door.", "Öffne die **rote** Tür."),
        ("Open the [color=red]red[/color] door.", "Öffne die [color=red]rote[/color] Tür."),
        ("Open the _red_ door.", "Öffne die _rote_ Tür."),
    ],
)
def test_tags_go_around_the_translation_of_their_phrase(line, expected):
    assert translate(line, WORDS.get)[:3:2] == (expected, ())


@pytest.mark.parametrize("written", ["Lies X1-Handbuch X2 nun.", "Lies X1 Handbuch-X2 nun."])
def test_a_hyphen_that_joins_a_word_to_a_tag_is_dropped(written):
    def model(text):
        return written if "X1" in text else "Etwas ganz anderes." if "Read" in text else "Anleitung"

    assert translate("Read <b>guide</b> now.", model).text == "Lies <b>Handbuch</b> nun."


def test_tags_whose_phrase_is_not_found_take_placeholders_or_a_flagged_guess():
    line, plain = (
        "<b>Open</b> the red door.",
        {"Open": "Auf", "X1 Open X2 the red door.": "Auf."} | WORDS,
    )
    copying = plain | {"X1 Open X2 the red door.": "X1 Öffne X2 die Tür."}
    assert translate(line, copying.get)[:3:2] == ("<b>Öffne</b> die Tür.", ())
    assert translate(line, plain.get)[:3:2] == ("<b>Öffne</b> die rote Tür.", (Flag.TAG,))


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (
            "Got {n, plural, one {# egg} other {# eggs}}.",
            "GOT {n, plural, one {# EGG} other {# EGGS}}.",
        ),
        (
            "{g, select, he {his {n, plural, offset:1 =0 {no cat} other {# of {who}}}} other {}}",
            "{g, select, he {HIS {n, plural, offset:1 =0 {NO CAT} other {# OF {who}}}} other {}}",
        ),
        ("On {day, date, short} go", "ON {day, date, short} GO"),
    ],
)
def test_an_icu_message_has_only_its_branches_translated(line, expected):
    assert translate(line, str.upper).text == expected


def test_an_apostrophe_that_the_model_writes_does_not_quote_icu_syntax():
    result = translate("{n, plural, other {of {name}}}", lambda _: "d'X1")
    assert result.text == "{n, plural, other {d''{name}}}"


def test_lost_placeholders_fall_back_to_the_text_around_them():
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
            lambda text: PLACEHOLDER.sub("", text),
            lambda text: PLACEHOLDER.sub(r"\g<0> \g<0>", text),
            lambda text: " ".join(reversed(re.findall(r"X\d|\d0|[a-z好]+", text))),
        ]
    ),
)
def test_spans_survive_a_model_that_deletes_doubles_or_reorders_them(chosen, direction, model):
    source, target, filler = direction
    found = spans(translate(filler + filler.join(chosen) + filler, model, source, target).text)
    assert sorted(found) == sorted(chosen)
    ordered = [
        span for span in chosen if span[0] == "<" or span in ("%s", "%.2f", "%G", "%llu", "{}")
    ]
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
    assert peak < 4000 * 2000


def test_inline_maths_does_not_end_at_the_start_of_display_maths():
    assert spans("${HOME}，好，$$x$$") == ["${HOME}", "$$x$$"]
