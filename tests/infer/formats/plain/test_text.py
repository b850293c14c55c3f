import io
import json
import random
import re
import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sampan.infer import SampanError, window
from sampan.infer.formats import read_records
from sampan.infer.formats.lines import Lines
from sampan.infer.formats.record import FormatOptions
from tests.support.documents import records, texts, written
from tests.support.stubs import run

FIRST = (
    "When the bakery on the corner closed for the summer, Mr. Hale began to walk across the river "
    "every morning, and he soon found that the longer way suited him far better than the short one."
)
SECOND = "His neighbours, who had never seen him hurry, did not believe a word of that story."
PROSE = f"{textwrap.fill(FIRST, 70)}\n\n{textwrap.fill(SECOND, 70)}\n"
CHINESE = (
    "街角的面包店在夏天关门以后，他每天早上都走到河对岸去买面包，很快就发现这条远路比近路更适合他。"
)
JAPANESE = "角のパン屋が閉まってから、彼は毎朝川の向こうまで歩き、遠回りが好きだと気づいた。"


def book(paragraphs):
    return "".join(
        f"{textwrap.fill(FIRST.replace('the summer', f'week {number}'), 70)}\n\n"
        for number in range(paragraphs)
    )


@pytest.mark.parametrize("columns", [40, 55, 70, 100])
@pytest.mark.parametrize("between", ["\n", "\n\n"])
def test_wrapped_sentences_are_whole_and_keep_their_lines(columns, between):
    content = between.join(textwrap.fill(own, columns) for own in [FIRST, SECOND, FIRST]) + "\n"
    assert texts(content, "text") == [FIRST, SECOND, FIRST]
    longer = written(content, "text", lambda text: text.replace("e", "eee"))
    assert [*map(bool, longer.split("\n"))] == [*map(bool, content.split("\n"))]
    assert longer.split() == content.replace("e", "eee").split()


@pytest.mark.parametrize(("code", "sentence"), [("zh", CHINESE), ("ja", JAPANESE)])
def test_chinese_and_japanese_are_joined_without_spaces(code, sentence):
    content = "第一章\n" + f"{textwrap.fill(sentence, 20, initial_indent='　　')}\n" * 2
    assert texts(content, "text", source_language=code) == ["第一章", sentence, sentence]


def test_headings_lists_verse_and_tables_stay_apart():
    apart = [
        "A VERY LONG HEADING THAT HAPPENS TO REACH THE MARGIN OF THIS WHOLE PAGE",
        "Then a line.",
        "- a first item, which is long enough to reach the margin of the page",
        "- a second item",
        "",
        "The river runs beneath the bridge and carries off the day,",
        "And all the boats that lie in it are dreaming of the bay,",
        "While I walk home alone",
        "",
        "| a cell that is long enough to reach the margin | and another one |",
        "| more | cells |",
    ]
    found = texts(f"{PROSE}\n" * 4 + "\n".join(apart), "text")
    assert found == [FIRST, SECOND] * 4 + [line for line in apart if line]


@pytest.mark.parametrize(("first", "rest"), [("  1. ", "     "), ("> ", "> "), ("    ", "")])
def test_bullets_indents_and_marks_of_quotation_stay_on_their_lines(first, rest):
    def content(case):
        return textwrap.fill(case(FIRST), 70, initial_indent=first, subsequent_indent=rest) + "\n"

    assert texts(content(str), "text") == [FIRST]
    assert written(content(str), "text", str.upper) == content(str.upper)


def test_a_short_line_left_by_editing_runs_on():
    edited = textwrap.fill(FIRST, 70).replace(
        "he soon found that the longer\n", "he\nsoon found that the longer "
    )
    assert texts(f"{book(3)}{edited}\n", "text")[-1] == FIRST


def test_a_short_translation_still_has_as_many_lines():
    assert written(PROSE, "text", lambda text: text and "Ja") == "Ja\n\n\n\nJa\n\n"


@given(st.lists(st.sampled_from([*PROSE.split("\n"), "```", "<pre>", "</pre>", "$$", "- a", " "])))
def test_any_lines_round_trip_and_keep_their_number(lines):
    content = "".join(f"{line}\n" for line in lines)
    for wrapped in ("auto", "yes"):
        assert written(content, "text", wrapped=wrapped) == content
        assert written(content, "text", str.upper, wrapped=wrapped).count("\n") == len(lines)


@pytest.mark.parametrize("ending", ["", ".", ". ", ".?  "])
def test_a_corpus_of_lines_of_even_length_is_not_joined(ending):
    choose, words = random.Random(0), FIRST.lower().replace(".", "").split()
    lines = [
        textwrap.shorten(" ".join(choose.choices(words, k=30)), 70, placeholder="")
        + "".join(choose.choices(ending or " "))
        for _ in range(300)
    ]
    assert texts("\n".join(lines), "text") == lines


@pytest.mark.parametrize("name", ["ntrex/news.en", "ntrex/news.zh", "ja-zh/dev.ja", "zh-en/dev.en"])
def test_no_line_of_a_real_corpus_is_joined(data, name):
    content = (data / name).read_text()
    for copy in (content, content.lower(), re.sub(r"[^\w\s]", "", content.lower())):
        assert not any(own.parts for own in records(copy, "text", source_language=name[-2:]))


def test_a_corpus_after_a_wrapped_preface_is_not_joined():
    found = records(
        book(50) + "a line without any mark of punctuation in it at all\n" * 900, "text"
    )
    assert found[0].parts
    assert not any(record.parts for record in found[-700:])


def test_joining_is_announced_and_can_be_prevented_or_forced(caplog):
    caplog.set_level("INFO")
    for options in ({"wrapped": "no"}, {"raw": True}, {"n_best": 2}):
        assert texts(PROSE, "text", **options) == [line for line in PROSE.splitlines() if line]
    assert not caplog.text
    texts(PROSE, "text")
    assert caplog.text.count("a is wrapped prose") == 1
    assert texts("one two\nthree\n\nfour\n", "text", wrapped="yes") == ["one two three", "four"]
    with pytest.raises(SampanError, match="n_best parameter never joins"):
        texts(PROSE, "text", wrapped="yes", n_best=2)


def test_a_line_of_invalid_bytes_spoils_no_other():
    content = book(5).replace("week 2", "week \udcff")
    broken = [own for own in records(content, "text", keep_broken=True) if own.problem]
    assert [own.raw.count("\n") for own in broken] == [1]


@pytest.mark.parametrize("wrapped", ["auto", "yes"])
def test_a_pipe_is_answered_without_waiting_for_more(wrapped):
    class Pipe(io.RawIOBase):
        writes = iter([PROSE.encode()])

        def readable(self):
            return True

        def readinto(self, buffer):
            data = next(self.writes)  # a second read would raise
            buffer[: len(data)] = data
            return len(data)

    options = FormatOptions("a", "text", wrapped=wrapped, may_pause=True)
    found = read_records(io.BufferedReader(Pipe()), options)
    assert [next(found).texts for _ in range(3)] == [[FIRST], [""], [SECOND]]


def test_reading_ahead_is_bounded():
    file = io.BufferedReader(io.BytesIO(("word " * 13 + "\n").encode() * 20_000))
    next(read_records(file, FormatOptions("a", "text", wrapped="yes")))
    assert file.tell() < 100_000


@pytest.mark.parametrize("earlier", ["auto", "a release that joined nothing"])
def test_an_interrupted_job_goes_on_and_reports_whole_sentences(tmp_path, monkeypatch, earlier):
    monkeypatch.setattr(window, "WINDOW_LINES", 10)  # without joining, this ends inside a sentence
    source, output, report = (tmp_path / name for name in ("a.txt", "out", "report"))
    source.write_text(book(30).replace("Hale", "7"))

    def model(text):
        return text.upper().replace(" 7 ", " ")

    def stopping(text):
        if "week 8," in text or "week 9," in text:
            raise KeyboardInterrupt
        return model(text)

    with pytest.raises(KeyboardInterrupt):
        run(source, output, stopping, wrapped="auto" if earlier == "auto" else "no")
    if earlier == "auto":
        with pytest.raises(SampanError, match="--wrapped setting has changed"):
            run(source, output, model, wrapped="no")
    else:
        journal = tmp_path / "out.sampan-journal"
        older = journal.read_text().replace('"--wrapped setting": "no", ', "")
        journal.write_text(older.replace(', "index": 0', ""))
    run(source, output, model, report=report)
    assert output.read_text().split() == model(" ".join(source.read_text().split())).split()
    assert output.read_text().count("\n") == 120
    findings = [json.loads(line) for line in report.read_text().splitlines()]
    assert [own["line"] for own in findings if "7 began" in own["source"]] == [*range(1, 120, 4)]
    assert findings[-1]["source"].endswith(FIRST[-99:])
    assert all(own["translation"] == model(own["source"]) for own in findings)


@pytest.mark.parametrize(
    "block",
    [
        "```python\nfor house in street:\n\n    return house\n```",
        "~~~\nmake clean\n~~~",
        "for room in rooms:\n    # skip the empty ones\n    if room.empty:\n        continue",
        "````\n```sh\nls all\n```\n````",
        f"{'`' * 32} example\nthe house\n{'`' * 32}",
        "<pre>\n" + "the house\n" * 30 + "</pre>",
        '<script type="module">\nlet house;\n</script><style>\np { color: red }\n</style>',
        "$$\narea = side^2\n$$",
        "$$ area =\nside^2 $$",
        "\\[\narea\n\\]",
        "\\begin{align}\narea\n\\end{align}",
    ],
)
def test_blocks_of_code_and_maths_are_unchanged(tmp_path, block):
    (source := tmp_path / "a.txt").write_text(f"Before.\n{block}\nAfter.\n")
    expected = f"BEFORE.\n{block}\nAFTER.\n"
    run(source, tmp_path / "out")
    assert (tmp_path / "out").read_text() == expected
    run(source, tmp_path / "best", options={"n_best": 2})
    lines = map(json.loads, (tmp_path / "best").read_text().splitlines())
    assert [line["candidates"][0]["text"] for line in lines] == expected.splitlines()


@pytest.mark.parametrize("later", ["", "```\n", "```sh\nls\n```\n"])
def test_a_stray_fence_leaves_nothing_untranslated(tmp_path, later):
    (source := tmp_path / "a.txt").write_text("```\n" + "a plain line\n" * 30 + later + "the end\n")
    run(source, tmp_path / "out")
    assert (tmp_path / "out").read_text() == "```\n" + "A PLAIN LINE\n" * 30 + later + "THE END\n"


@pytest.mark.parametrize(
    ("opening", "count", "is_comment"),
    [("I like <!-- this.", 8, False), ("<!--", 8, True), ("<!--", 30, False)],
)
@pytest.mark.parametrize("line", ["- An item.", "    An indented line (or so)"])
def test_a_stray_comment_hides_no_prose(opening, count, is_comment, line):
    found = texts(f"{opening}\n" + f"{line}\n" * count + "I like --> that.\n", "text", wrapped="no")
    assert len(found) == (1 if is_comment else count + 2)


def test_a_list_of_words_between_stray_fences_is_translated():
    assert len(texts("```\n" + "word\n" * 30 + "```\n", "text")) == 32


def test_code_in_a_file_that_was_cut_short_is_unchanged(tmp_path):
    (source := tmp_path / "a.txt").write_text("Run:\n```python\nif a:\n    go(b)\n    stop\n")
    run(source, tmp_path / "out")
    assert (tmp_path / "out").read_text() == source.read_text().replace("Run", "RUN")


def test_prose_that_is_copied_between_fences_is_named(caplog):
    assert len(texts("A line.\n```\nAnother line.\n```\n", "text")) == 2
    assert "lines 2 to 4: marked as code or maths, but like prose. They are copied" in caplog.text


def test_a_job_names_it_once(tmp_path, caplog):
    (source := tmp_path / "a.txt").write_text("```\nThis is only a line of prose.\n```\nGo on.\n")
    run(source, tmp_path / "out")
    assert caplog.text.count("like prose") == 1


def test_many_openings_that_never_close_are_each_read_a_few_times(monkeypatch):
    read, following = [], Lines.__next__
    monkeypatch.setattr(Lines, "__next__", lambda own: read.append(1) or following(own))
    assert len(texts("<pre>\n<script>\n" * 300, "text")) == 600
    assert len(read) < 5 * 600
