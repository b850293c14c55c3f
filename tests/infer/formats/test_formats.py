import bz2
import csv
import gzip
import io
import json
import lzma
from functools import partial

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from sampan.infer import SampanError, Translation
from sampan.infer.formats import read_records
from sampan.infer.formats.data import table
from sampan.infer.formats.lines import MAX_RECORD_CHARACTERS
from sampan.infer.formats.record import FormatOptions
from tests.support.formats import hostile, rewritten
from tests.support.stubs import run

CUE = "1\n00:00:01,000 --> 00:00:02,000\n"
CONTROLS = [chr(code) for code in (*range(9), *range(14, 27))]  # many of these make a file binary
TEXT = st.text(st.characters(codec="utf-8", exclude_characters=CONTROLS), max_size=12) | st.text(
    'a,;"\n\t '
)


@pytest.fixture
def job(tmp_path):
    def translated(name, content, *columns, **settings):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        run(tmp_path / name, tmp_path / "out", columns=columns, **settings)
        return (tmp_path / "out").read_bytes().decode(errors="surrogateescape")

    return translated


def unchanged(content, format_name, *columns):
    """Through a translator that changes nothing."""
    options = FormatOptions("a", format_name, columns=columns, language="de")
    records = list(read_records(io.BufferedReader(io.BytesIO(content.encode())), options))
    assert "".join(record.raw for record in records) == content
    return b"".join(
        r.written([Translation(text) for text in r.texts]).data for r in records
    ).decode()


@given(st.lists(TEXT))
def test_text_round_trips(texts):
    content = "".join(f"a {text} a\n" for text in texts).replace("\r\n", "\n")
    assert unchanged(content, "text") == content


@given(st.lists(st.tuples(TEXT, TEXT, TEXT)), st.sampled_from(",;\t"), st.sampled_from([0, 1]))
def test_tables_round_trip(rows, delimiter, quoting):
    rows = [(a, f"a{b}", c) for a, b, c in rows]
    # A quoted cell whose every line has the header's tabs is read as rows with quotation marks.
    assume(delimiter != "\t" or not any({"\t", "\n"} <= set("".join(row)) for row in rows))
    content = io.StringIO()
    csv.writer(content, delimiter=delimiter, quoting=quoting).writerows([("a", "b", "c"), *rows])
    written = unchanged(content.getvalue(), "csv", "b")
    found = list(csv.reader(io.StringIO(written, newline=""), delimiter=delimiter))
    assert found == [["a", "b", "b_de", "c"], *([a, b, b, c] for a, b, c in rows)]


@given(st.lists(st.tuples(TEXT, TEXT)), st.sampled_from(",;"), st.sampled_from([0, 1]))
def test_a_replaced_column_round_trips_and_keeps_its_place(rows, delimiter, quoting):
    content = io.StringIO()
    rows = [("a", "b"), *((f"a{a}", b) for a, b in rows)]
    csv.writer(content, delimiter=delimiter, quoting=quoting).writerows(rows)
    written = partial(rewritten, content.getvalue().encode(), "csv", columns=["a"], replace=True)
    assert written().decode() == content.getvalue()
    found = csv.reader(io.StringIO(written(hostile).decode(), newline=""), delimiter=delimiter)
    assert list(found) == [["a", "b"], *([hostile(a), b] for a, b in rows[1:])]


@given(st.lists(st.tuples(st.text(st.characters()), TEXT)))
def test_json_lines_round_trip(pairs):
    values = [{"x": {"t": other}, "a": {f"k{other}": ["}"], "t": text}} for text, other in pairs]
    lines = [json.dumps(value) for value in values]
    written = unchanged("".join(f"{line}\n" for line in lines), "jsonl", "a.t").encode()
    for value, line in zip(map(json.loads, lines), written.split(b"\n")[:-1], strict=True):
        value["a"]["t_de"] = value["a"]["t"]
        assert json.loads(line) == value


@given(st.lists(st.lists(st.text("ab好 -<i>/.&"), max_size=3)), st.sampled_from(["srt", "vtt"]))
def test_subtitles_round_trip(cues, format_name):
    blocks = [CUE + "".join(f"{line}.\n" for line in cue) for cue in cues]
    content = "\n".join(["WEBVTT\n", *blocks] if format_name == "vtt" else blocks)
    assert unchanged(content, format_name) == content


def test_json_gains_members_and_all_else_stays_as_written(job):
    content = r"""{"v":1.10,"Text" : "caf\u00e9" ,"m":[{"a.b":"hi \ud83d"}],"n":1e999}

{"text": null, "m": 7}
[1]
"""
    expected = content.replace('e9"', 'e9", "Text_de": "CAFÉ"')
    expected = expected.replace('d83d"', r'd83d", "a.b_de": "HI \ud83d"')
    assert job("a.jsonl", content, "text", "m.0.a.b") == expected


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.csv", 'id,text,v\n007,"a, b",1.10', 'id,text,text_de,v\n007,"a, b","A, B",1.10\n'),
        (
            "a.csv",
            "\ufeffText;v\r\n\r\nhi;1,5\r\n;\r\n",
            "\ufeffText;Text_de;v\r\n\r\nhi;HI;1,5\r\n;;\r\n",
        ),
        ("a.csv", "Text,\n,\nid,text\n1\n2,hi\n", "Text,\n,\nid,text,text_de\n1\n2,hi,HI\n"),
        ("a.csv", 'text\n"a\nb"\nc;d\n', 'text,text_de\n"a\nb","A\nB"\nc;d,"C;D"\n'),
        ("a.tsv", 'n\ttext\n1\t"a\nb"\n', 'n\ttext\ttext_de\n1\t"a\nb"\t"A\nB"\n'),
        ("a.tsv", 'n\ttext\n1\t"a\n2\t"b" c\n', 'n\ttext\ttext_de\n1\t"a\t"A\n2\t"b" c\t"B" C\n'),
        ("a.tsv", 'n\ttext\n1\t"a\n2\tb"\n', 'n\ttext\ttext_de\n1\t"a\t"A\n2\tb"\tB"\n'),
        ("a.tsv", 'n\ttext\n1\t"=a"&b\n', 'n\ttext\ttext_de\n1\t"=a"&b\t\'"=a"&b\n'),
        ("a.csv", "\n", "\n"),
    ],
)
def test_tables_as_people_save_them(job, name, content, expected):
    assert job(name, content, "text") == expected


@pytest.mark.parametrize(
    ("source", "translation", "is_guarded"),
    [
        ("@anna thanks", "@anna danke", False),
        ("- Yes.", "- Ja.", False),
        ("－好。", "-Good.", False),
        ("minus 5", "-5", False),
        ("=a", "=b", True),
        ("@sum(a)", "@SUM(A1)", True),
        ("-a", " -cmd|' /C calc'!A0", True),
        ("Yes.", "- Ja.", True),
        ("-a", "+b", True),
        ("a", "\tb", True),
    ],
)
def test_a_cell_gains_an_apostrophe_only_if_it_could_run(source, translation, is_guarded):
    written = rewritten(f"t\n{source}\n".encode(), "csv", lambda _: translation, columns=["t"])
    *_, row = csv.reader(written.decode().splitlines())
    assert row == [source, f"'{translation}" if is_guarded else translation]


def test_text_with_cr_line_ends_is_translated_with_a_warning(job, caplog):
    assert job("a.txt", "a\rb") == "A\rB\n"
    assert "CR line ends" in caplog.text


def test_a_cues_lines_are_translated_together_and_speakers_apart(job):
    words = {"It is a long way to the harbour.": "Bis zum Hafen ist es noch weit, sehr weit sogar."}
    content = f"{CUE}<i>It is a long way\nto the harbour.</i>\n{CUE}- Go?\n-No.\n"
    assert job("a.srt", content, model=lambda text: words.get(text, text.upper())) == (
        f"{CUE}<i>Bis zum Hafen ist es noch weit,\nsehr weit sogar.</i>\n{CUE}- GO?\n-NO.\n"
    )


def test_webvtt_keeps_its_notes_and_escapes_what_the_model_writes(job):
    head = "WEBVTT - a\n\nNOTE b\n\nSTYLE\n::cue {}\n\nintro\n00:01.000 --> 00:02.000 line:0\n"
    written = job("a.vtt", f"{head}<v Ann>Hi", model=lambda _: "a < b & c --> d")
    assert written == f"{head}<v Ann>a &lt; b &amp; c -&gt; d\n"


def test_a_webvtt_cue_may_begin_with_a_line_of_one_space(job):
    head = "WEBVTT\n\n00:01.000 --> 00:02.000\n \n"
    assert job("a.vtt", f"{head}hello\n \n") == f"{head}HELLO\n \n"


@pytest.mark.parametrize(
    ("lines", "text"),
    [("他说\n「走吧。」", "他说「走吧。」"), ("안녕\n친구", "안녕 친구"), ("a\nb", "a b")],
)
def test_a_cues_lines_are_joined_as_their_script_joins_words(lines, text):
    file = io.BufferedReader(io.BytesIO(f"{CUE}{lines}\n".encode()))
    assert [record.texts for record in read_records(file, FormatOptions("a", "srt"))] == [[text]]


def test_a_bilingual_cue_keeps_its_other_language(job):
    assert job("a.srt", f"{CUE}你好吗\nHow are you?\n") == f"{CUE}你好吗\nHOW ARE YOU?\n"


def test_candidates_have_a_place_in_each_format_but_subtitles(job):
    two = {"options": {"n_best": 2}}
    assert job("a.txt", "a", **two) == '{"candidates": [{"text": "A", "score": -0.1}]}\n'
    assert (
        job("a.csv", "t\na", "t", **two) == "t,t_de,t_de_score,t_de_2,t_de_2_score\na,A,-0.1000,,\n"
    )
    assert json.loads(job("a.jsonl", '{"t": "a"}', "t", **two))["t_de_candidates"][0]["text"] == "A"
    with pytest.raises(SampanError, match="--n-best"):
        job("a.srt", CUE, **two)


@pytest.mark.parametrize(
    ("name", "content", "columns", "message"),
    [
        (
            "a.csv",
            "Title\nid;body\n1;a\n",
            ["text"],
            "no column 'text'. It has: id, body",
        ),
        ("a.csv", "id,body\n1,a\n", [], "needs --column.* id, body"),
        ("a.csv", "t,t_DE\n", ["t"], "already has a column 't_de'"),
        ("a.csv", "Text,TEXT\n", ["text"], "several columns"),
        ("a.jsonl", '{"a": {"b": "c"}}', ["b"], r"no column 'b'. It has: a\.b"),
        ("a.jsonl", '{"a": {"b": "c"}}', ["a"], r"It has: a\.b"),
        ("a.jsonl", '{"a": "c"}', [], "needs --column.* a"),
        ("a.jsonl", '{"t": "a"}\n{"t": "a", "t_de": "b"}', ["t"], "line 2: .*already has 't_de'"),
    ],
)
def test_a_wrong_column_is_named_even_when_broken_records_are_kept(
    job, name, content, columns, message
):
    with pytest.raises(SampanError, match=message):
        job(name, content, *columns, keep_broken=True)


@pytest.mark.parametrize(
    ("name", "before", "broken", "after"),
    [
        ("a.txt", "a\n", b"b\xff\n", "c\n"),
        ("a.jsonl", '{"t": "a"}\n', b'{"t": "b\n', '{"t": "c"}\n'),
        ("a.jsonl", '{"t": "a"}\n', b"[" * 9000 + b"\n", '{"t": "c"}\n'),
        ("a.srt", f"{CUE}a\n\n", b"2\n00:03 -> 00:04\nb\n", f"\n{CUE}c\n"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_broken_record_stops_or_is_copied_and_reported(
    job, tmp_path, name, before, broken, after
):
    content, line = before.encode() + broken + after.encode(), before.count("\n") + 1
    columns = ["t"] if name.endswith("jsonl") else []
    with pytest.raises(SampanError, match=f"{name}, line {line}: "):
        job(name, content, *columns)
    assert "A" in (tmp_path / "out.partial").read_text()
    assert not (tmp_path / "out").exists()

    written = job(name, content, *columns, keep_broken=True, report=tmp_path / "report")
    first, _, last = written.partition(broken.decode(errors="surrogateescape"))
    assert "A" in first
    assert "C" in last
    finding = json.loads((tmp_path / "report").read_bytes())
    assert (finding["line"], finding["flags"]) == (line, ["broken"])


@pytest.mark.parametrize("after", ["3,c,30", '3,"c",30'])
@pytest.mark.parametrize(
    ("broken", "kept"),
    [
        (b'2,"b,20', ["2", '"b', "", "20"]),
        (b'2,"say "b", ok",20', ["2", '"say "b"', "", ' ok"', "20"]),
        (b'"2,5","a "b" c, d",20', ["2,5", '"a "b" c, d"', "", "20"]),
        (b"2,b\rb,20", ["2", "b\rb", "", "20"]),
        (b"2,b,20,extra", ["2", "b", "", "20", "extra"]),
        (b'2,"b\n\xff",20', ["2", "b\n\udcff", "", "20"]),
    ],
)
def test_a_broken_row_stops_or_is_kept_under_its_headings(job, tmp_path, broken, kept, after):
    content = b"id,t,price\n1,a,10\n" + broken + f"\n{after}\n".encode()
    with pytest.raises(SampanError, match=r"a.csv, line [34]: "):
        job("a.csv", content, "t")
    written = job("a.csv", content, "t", keep_broken=True, report=tmp_path / "report")
    assert list(csv.reader(io.StringIO(written, newline=""), strict=True)) == [
        ["id", "t", "t_de", "price"],
        ["1", "a", "A", "10"],
        kept,
        ["3", "c", "C", "30"],
    ]
    finding = json.loads((tmp_path / "report").read_bytes())
    assert (finding["line"], finding["flags"]) == (3, ["broken"])
    assert finding["source"] == broken.decode(errors="surrogateescape")


def test_a_kept_row_has_a_cell_for_each_candidate(job):
    written = job("a.tsv", b"t\tn\n\xff\t1\n", "t", keep_broken=True, options={"n_best": 2})
    assert [line.count("\t") for line in written.splitlines()] == [5, 5]


@pytest.mark.parametrize(("name", "row"), [("a.tsv", '5"\t"b'), ("a.csv", '5","b')])
def test_rows_with_lone_quotation_marks_are_each_read_a_few_times(job, monkeypatch, name, row):
    fed, reader = [], csv.reader
    monkeypatch.setattr(
        table.csv,
        "reader",
        lambda lines, **options: reader((fed.append(line) or line for line in lines), **options),
    )
    written = job(name, f"n{row[2]}t\n" + f"{row}\n" * 500, "t", keep_broken=True)
    assert written.count("\n") == 501
    assert 500 < len(fed) < 10 * 500


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed_in_and_out(tmp_path, suffix, module):
    source, output = tmp_path / f"a.CSV.{suffix}", tmp_path / f"b.csv.{suffix}"
    for content, expected in [(b"t\na\n", b"t,t_de\na,A\n"), (b"", b"")]:
        source.write_bytes(module.compress(content))
        run(source, output, columns=["t"])
        assert output.stat().st_size
        assert module.decompress(output.read_bytes()) == expected

    source.write_bytes(module.compress(b"t\n" + b"a\n" * 50)[:-6])
    with pytest.raises(SampanError, match=r"line \d+: .*cut short"):
        run(source, output, columns=["t"], keep_broken=True)
    source.write_bytes(module.compress(b"t\n" + b"a" * 2 * MAX_RECORD_CHARACTERS))
    with pytest.raises(SampanError, match="line 2: more than 1,000,000"):
        run(source, output, columns=["t"], keep_broken=True)
