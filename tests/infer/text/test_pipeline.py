import random
import re
import tracemalloc
from collections import Counter
from itertools import count

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sampan.infer import Flag, SampanError
from sampan.infer.text import rounds
from sampan.infer.text.checks.structure import pairs_in
from sampan.infer.text.marked import Kind, Marked, Span
from sampan.infer.text.spans.finder import Findings
from tests.support.stubs import run, stub, translate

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
    findings = Findings(Marked.of(text), "en")
    return [findings.unfolded(Marked.of(span)).text for span in findings.marked.spans]


@pytest.mark.parametrize("span", [*SPANS, "👨‍👩‍👧", "👋🏿", "https://example.org/wiki/北京"])
@pytest.mark.parametrize("frame", ["See {}.", "({}), then", "请看{}。", "“{}”"])
def test_a_span_is_found_whole_and_without_the_marks_around_it(span, frame):
    assert "".join(spans(frame.replace("{}", span))) == span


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
        ("Open www.example.org now.", "Öffne die X1-Seite.", "Öffne die www.example.org Seite."),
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


@pytest.mark.parametrize("written", ["Lies X1-Handbuch X2 nun.", "Lies X1 Handbuch-X2 nun."])
def test_a_hyphen_that_joins_a_word_to_a_tag_is_dropped(written):
    def model(text):
        return written if "X1" in text else "Etwas ganz anderes." if "Read" in text else "Anleitung"

    assert translate("Read <b>guide</b> now.", model).text == "Lies <b>Handbuch</b> nun."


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
    ordered = [span for span in chosen if span in ("%s", "%.2f", "%G", "%llu", "{}")]
    assert [span for span in found if span in ordered] == ordered


@pytest.mark.parametrize("end", ["", "。"], ids=["phrases", "sentences"])
def test_a_line_of_many_parts_is_worked_through_in_bounded_groups(monkeypatch, end):
    monkeypatch.setattr(rounds, "_MOST_ITEMS", 100)
    line = "".join(f"😀{chr(0x4E00 + index)}{end}" for index in range(4000))
    translate("好😀好", source="zh", target="en")  # loads what is loaded once
    tracemalloc.start()
    result = translate(line, lambda text: "ok", source="zh", target="en")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (result.text.count("😀"), result.text.count("ok")) == (4000, 4000)
    assert peak < 4000 * 2500


def test_inline_maths_does_not_end_at_the_start_of_display_maths():
    assert spans("${HOME}，好，$$x$$") == ["${HOME}", "$$x$$"]


def garble(text):
    """A model that keeps words, and spoils or drops all else."""
    return " ".join(word.upper() for word in re.findall(r"\b[a-z]{2,}\b", text)) or "NO"


def lose_at_random(text):
    """A model that changes the case of a sentence, and drops, doubles and moves its tokens."""
    chance = random.Random(text)
    tokens = re.sub("[好走，。]", " word ", text).split()
    tokens = [token for token in tokens for _ in range(chance.choice([0, 1, 1, 1, 1, 2]))]
    chance.shuffle(tokens)
    return " ".join(chance.choice([str, str.swapcase])(token) for token in tokens)


def non_word(chance):
    """Letters and digits with a sign before, within or around them, or joined as a name is."""
    first, second = ("".join(chance.choices("bcdfgklmnqrxz", k=4)) for _ in range(2))
    sign, number = chance.choice("#$%*+=@\\^_~"), chance.randrange(100)
    return chance.choice(
        [
            f"{chance.choice(['-', '--', ':', '.', '/', '#', '@', '$', '~'])}{first}",
            f"{first}{chance.choice('#+=@^_.')}{second}",
            f"{first}{second.title()}",
            f"{first}{number}{second}",
            f"<<{number}{sign}{first}={number}>>",
            f"{first}({number})",
            f"{first}[{second}]",
        ]
    )


@pytest.mark.parametrize("model", [garble, lose_at_random])
@pytest.mark.parametrize(
    ("source", "target", "words"),
    [
        ("en", "de", [" open the ", " now, and ", " it. Then "]),
        ("zh", "en", ["好", "，走好", "。走"]),
    ],
)
def test_random_non_words_come_back_once_with_their_spaces(model, source, target, words):
    chance = random.Random(23)
    chosen = [[non_word(chance) for _ in range(chance.randint(1, 4))] for _ in range(200)]
    lines = [
        words[0] + "".join(literal + chance.choice(words) for literal in literals)
        for literals in chosen
    ]
    with stub(model, source, target) as translator:
        results = translator.translate(lines)
    for literals, result in zip(chosen, results, strict=True):
        tokens = [token.rstrip(",.") for token in result.text.split()]
        assert [tokens.count(literal) for literal in literals] == [1] * len(literals), result


@pytest.mark.parametrize(
    ("line", "read", "written", "expected"),
    [
        ("Use .NET now.", "Use .NET now.", "Nimm nun.NET.", "Nimm nun .NET."),
        ("Open YouTube.", "Open YouTube.", "Die YouTube-Seite.", "Die YouTube-Seite."),
        ("Use --force now.", "Use X1 now.", "Die X1-Option.", "Die --force Option."),
        ("He has 6*7=<<6*7=42>>42 eggs.", "He has 50 eggs.", "50 Eier.", "6*7=<<6*7=42>>42 Eier."),
        ("It is A.", "It is X1.", "Es ist X1.", "Es ist A."),
        ("Answer : A", "Answer :", "Antwort.", "Antwort: A"),
        ("Like this::", "Like this", "So.", "So::"),
        ("  -w      the water", "the water", "das Wasser", "  -w      das Wasser"),
        ("It is 10<sup>12</sup>.", "It is X1.", "Es sind X1.", "Es sind 10<sup>12</sup>."),
    ],
)
def test_what_the_model_reads_for_a_literal(line, read, written, expected):
    assert translate(line, {read: written}.get)[:3:2] == (expected, ())


def test_a_name_that_the_model_changed_is_tried_again_as_a_placeholder():
    model = {"See TransportError.": "Siehe Transportfehler.", "See X1.": "Siehe X1."}
    assert translate("See TransportError.", model.get)[:3:2] == ("Siehe TransportError.", ())


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("（1）好。\n①好", "（1） Good.\n① Good."),
        ("好？A.好 B.好", "Good. A. Good B. Good."),
        ("好：C。", "Good: C."),
        ("好是C。", "Good C."),
    ],
)
def test_labels_survive_a_model_that_copies_nothing(line, expected):
    assert translate(line, lambda _: "Good.", "zh", "en").text == expected


PIECES = st.recursive(
    st.sampled_from(
        [
            *[
                "go",
                " ",
                "Now",
                ". ",
                "好",
                "(",
                ")",
                '"',
                "\n",
                "%s",
                "--a",
                "x = 1;",
                "{",
                "}",
                "&amp;",
                "5",
                "￼",
            ]
        ]
    )
    | st.sampled_from([Kind.LITERAL, Kind.ATTACHED, Kind.ASIDE, Kind.BREAK, Kind.CUT]),
    lambda inner: st.lists(inner, max_size=5),
    max_leaves=20,
)


def as_marked(piece, numbers):
    """A list becomes a pair around its pieces."""
    if isinstance(piece, str):
        return Marked.of(piece)
    number = next(numbers)
    if isinstance(piece, Kind):
        return Marked.of(Span(piece, number))
    inside = [as_marked(inner, numbers) for inner in piece]
    return Marked.of(Span(Kind.OPENING, number), *inside, Span(Kind.CLOSING, number))


@given(
    st.lists(PIECES, max_size=8),
    st.sampled_from([str, garble, lose_at_random]),
    st.sampled_from([("en", "de"), ("zh", "en")]),
    st.sampled_from([None, {}]),
)
def test_a_format_gets_each_span_back_well_nested(pieces, model, direction, lexicon):
    numbers = count(1)
    source = Marked.of(*(as_marked(piece, numbers) for piece in pieces))
    written = translate(
        source, model, *direction, lexicon=lexicon, glossary={"Now go": "Los"}
    ).marked
    assert Counter(written.spans) == Counter(source.spans)
    assert 2 * len(pairs_in(written.spans)) == sum(
        span.kind in (Kind.OPENING, Kind.CLOSING) for span in source.spans
    )


def test_what_is_left_untranslated_is_counted_in_lines():
    code = "Try this.\n\nfor room in rooms:\n    if room.empty:\n        continue\n\nIt works."
    result = translate(code, str.upper)
    assert result.text == code.replace("Try this", "TRY THIS").replace("It works", "IT WORKS")
    assert (result.copied, result.flags) == (3, (Flag.UNCHANGED,))
    assert translate("Go <!-- one\ntwo --> on", str.upper).copied == 2
    assert translate("Thank you! 好。\nGood night.", source="zh").copied == 2
    assert translate("<p>Go to --all.</p>\n42", str.upper).copied == 0


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("Use {{ here.\nThe house is small.\nThe garden is big.\nAnd }} there.", 2),
        ("{# The house is small. #} Go on.", 1),
        ("The tag <the house is small> is odd.", 1),
        ("Go to {% if a %}{{ user.name }} with `git add -p`.", 0),
    ],
)
def test_prose_that_a_span_took_in_is_counted(text, count):
    assert translate(text, str.upper).copied == count


@pytest.mark.parametrize(
    ("line", "target", "expected"),
    [
        ("（一）总则", "en", "(I) Rules"),
        ("十四、总则", "en", "XIV. Rules"),
        ("二十、总则", "en", "XX. Rules"),
        ("三、四个人", "en", "Rules"),
        ("一、总则", "ja", "一、Rules"),
    ],
)
def test_a_marker_in_chinese_numerals_is_kept(line, target, expected):
    assert translate(line, lambda _: "Rules", "zh", target).text == expected


def test_a_user_protects_what_a_pattern_matches():
    line = "Ask Blue Bay about @@ the boat @@."
    result = translate(line, garble, protect=["Blue Bay", "@@.*?@@", "z*"], glossary={"Bay": "x"})
    assert result.text == "NO Blue Bay ABOUT @@ the boat @@."
    with stub(str.upper) as translator:
        assert translator.translate(["go home"], protect="home")[0].text == "GO home"


@pytest.mark.parametrize(
    "options", [{"protect": "("}, {"protect": [5]}, {"protect": "a", "raw": 1}]
)
def test_a_pattern_that_cannot_serve_is_refused(options):
    with pytest.raises(SampanError, match="protect"):
        translate("go", **options)


def test_a_job_goes_on_only_with_its_patterns(tmp_path):
    source, output = tmp_path / "in.txt", tmp_path / "out.txt"
    source.write_bytes(b"go home\n" * 5000 + b"\xff\n")
    with pytest.raises(SampanError, match="not valid"):
        run(source, output, options={"protect": "home"})
    source.write_bytes(b"go home\n" * 5001)
    with pytest.raises(SampanError, match="--protect"):
        run(source, output)
    run(source, output, options={"protect": ["home"]})
    assert output.read_text() == "GO home\n" * 5001
