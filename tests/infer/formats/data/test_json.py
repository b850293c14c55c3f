"""JSON arrays and documents, and the paths that they share with JSON Lines."""

import gzip
import json
import os
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sampan.infer import SampanError, window
from sampan.infer.formats import lines, read_records
from sampan.infer.formats.data import json as json_format
from sampan.infer.formats.record import FormatOptions
from tests.support.formats import TEXTS, hostile, mapped, rewritten
from tests.support.jobs import Model
from tests.support.stubs import run

KEYS = st.text('ab.*"\\好', max_size=2)
VALUES = st.recursive(
    TEXTS | st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)
RECORDS = st.lists(st.builds(lambda text, value: {"t": text, "v": value}, TEXTS, VALUES))
LAYOUTS = st.fixed_dictionaries(
    {
        "indent": st.sampled_from([None, 0, 2, "\t"]),
        "separators": st.sampled_from([None, (",", ":"), (" , ", " : ")]),
        "ensure_ascii": st.booleans(),
    }
)
SHAPES = {
    "lines": lambda records, **_: "".join(f"{json.dumps(record)}\n" for record in records),
    "array": json.dumps,
    "document": lambda records, **layout: json.dumps({"t": "", "data": records}, **layout),
}
CHAT = {"id": 1, "messages": [{"role": "user", "content": "hi"}, {"content": None}, {}]}


@pytest.fixture
def job(tmp_path):
    def translated(content, *columns, name="a.json", **settings):
        (tmp_path / name).write_bytes(content.encode(errors="surrogateescape"))
        translated.summary = run(tmp_path / name, tmp_path / "out", columns=columns, **settings)
        return (tmp_path / "out").read_bytes().decode(errors="surrogateescape")

    return translated


def parsed(shape, content):
    return (
        list(map(json.loads, content.split(b"\n")[:-1]))
        if shape == "lines"
        else json.loads(content)
    )


def without_new_keys(value):
    if isinstance(value, dict):
        return {k: without_new_keys(v) for k, v in value.items() if not k.endswith("_de")}
    return list(map(without_new_keys, value)) if isinstance(value, list) else value


@pytest.mark.parametrize("shape", SHAPES)
@given(RECORDS, LAYOUTS, st.sampled_from([3, 1 << 14]))
def test_json_round_trips_and_keeps_its_structure(shape, records, layout, chunk_bytes):
    content = SHAPES[shape](records, **layout).encode()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lines, "_CHUNK_BYTES", chunk_bytes)
        same = rewritten(content, "json", columns=["**"], replace=True)
    replaced = rewritten(content, "json", hostile, columns=["**"], replace=True)
    added = rewritten(content, "json", hostile, columns=["**"])
    assert same == content
    assert parsed(shape, replaced) == mapped(parsed(shape, content), hostile)
    assert without_new_keys(parsed(shape, added)) == parsed(shape, content)


def test_an_array_keeps_its_layout_and_numbers(job):
    content = '[\r\n  {\r\n    "t": "caf\\u00e9",\r\n    "n": 1.10\r\n  },\r\n  {"t": "b"}\r\n]\r\n'
    expected = content.replace('e9",', 'e9",\r\n    "t_de": "CAFÉ",')
    assert job(content, "t") == expected.replace('"b"', '"b", "t_de": "B"')
    assert job(content, "t", replace=True) == content.replace("caf\\u00e9", "CAFÉ").replace(
        "b", "B"
    )


@pytest.mark.parametrize(
    ("value", "columns", "added", "passed_over"),
    [
        (CHAT, ["messages.*.content"], ['"hi", "content_de": "HI"'], 2),
        (CHAT, ["**.content"], ['"hi", "content_de": "HI"'], 1),
        (
            CHAT,
            ["**", "messages.0.role"],
            ['"user", "role_de": "USER"', '"hi", "content_de": "HI"'],
            0,
        ),
        ({"a": "x", "b": {"c": "y"}}, ["*"], ['"x", "a_de": "X"'], 1),
        ({"t": ["a", 1, ["b"]]}, ["t"], ['["a", 1, ["b"]], "t_de": ["A", 1, ["B"]]'], 1),
        ({"t": ["a", "b"]}, ["t.1"], ['["a", "b"], "t_de": ["a", "B"]'], 0),
    ],
)
@pytest.mark.parametrize("form", ["{}", "[{}]", "{}\n\n"])
def test_a_path_chooses_its_texts_and_counts_what_it_passes_over(
    job, form, value, columns, added, passed_over
):
    expected = content = form.format(json.dumps(value))
    for new in added:
        expected = expected.replace(new[: new.rindex(', "', 0, new.index("_de"))], new)
    assert job(content, *columns, name="a.jsonl" if "\n" in form else "a.json") == expected
    assert job.summary.untranslated.total() == passed_over


def test_strings_without_a_key_can_only_be_replaced(job):
    with pytest.raises(SampanError, match="Add --replace"):
        job('["a", "b"]', "*")
    assert job('["a", "b"]', "*", replace=True) == '["A", "B"]'


def test_candidates_of_a_list_are_a_list_and_cannot_replace(job):
    two = {"options": {"n_best": 2}}
    (record,) = json.loads(job('[{"t": ["a"]}]', "t", **two))
    assert record["t_de_candidates"] == [[{"text": "A", "score": -0.1}]]
    with pytest.raises(SampanError, match="--n-best"):
        job('[{"t": "a"}]', "t", replace=True, **two)


@pytest.mark.parametrize(
    ("content", "column"),
    [
        ('{"t": "a"}\n{"t": "a"}', "t"),
        ('["a"]\n\n["a"]\n', "0"),
        ('{"t\n{"t": "a"}\n{"t": "a"}', "t"),
    ],
)
def test_a_json_file_may_be_json_lines(job, content, column):
    assert job(content, column, replace=True, keep_broken=True).count('"A"') == 2


def test_a_line_on_a_pipe_is_read_before_the_next_comes():
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb") as file, os.fdopen(writing, "wb", buffering=0) as pipe:
        pipe.write(b'{"t": "a"}\n')
        with closing(
            read_records(file, FormatOptions("a", "json", columns=["t"], may_pause=True))
        ) as records:
            assert next(records).texts == ["a"]


@pytest.mark.parametrize("broken", ['{"t": "b",}', '{"t": "\\q"}', '{"t": "\udcff"}', "", "1 2"])
def test_a_broken_item_stops_or_is_copied_and_reported(job, tmp_path, broken):
    content = f'[{{"t": "a"}},\n{broken},\n{{"t": "c"}}]'
    with pytest.raises(SampanError, match=r"a.json, line 2: item 1 is not valid .*--on-error"):
        job(content, "t", replace=True)
    written = job(content, "t", replace=True, keep_broken=True, report=tmp_path / "report")
    assert written == content.replace('"a"', '"A"').replace('"c"', '"C"')
    assert json.loads((tmp_path / "report").read_text())["line"] == 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('[{"t": "a"},\n{"t": "b', "line 2: item 1 is not valid JSON .Unterminated"),
        ('[{"t": "a"}\n', "line 1: item 0 is not valid JSON .Expecting ',' or ']' on line 2"),
        ('[{"t": "a"},\n{"t": "b"}], 1]', "line 2: the array ends here"),
        (f'[{{"t": "{"a" * 2_000_000}"}}]', "item 0 is over 1,000,000 characters"),
        ('{\n"t": "a"\n"u": "b"\n}', "line 3: not valid JSON .Expecting ','.*at '\"u\""),
        ('{\n"t": "a",\n"u": "\udcff"\n}', "line 3: not valid utf-8"),
        ('{"t":' * 300 + "1" + "}" * 300, "nested over 100 deep"),
        ("[" * 100_000, "nested over 100 deep"),
        ('{"t": "a", "t_de": "b"}', "already has 't_de'"),
    ],
    ids=lambda value: value[:12],
)
def test_a_file_that_cannot_be_read_names_its_place(job, content, message):
    with pytest.raises(SampanError, match=message):
        job(content, "**")


def test_a_wrong_column_and_a_wrong_format_get_advice(job):
    with pytest.raises(SampanError, match=r"no column 'text'.* id, messages\.\*\.role"):
        job(json.dumps([CHAT]), "text")
    with pytest.raises(SampanError, match="--format json"):
        job(json.dumps([CHAT], indent=1), "text", name="a.jsonl")


def test_only_a_document_has_a_size_limit(job, monkeypatch):
    monkeypatch.setattr(json_format, "MAX_JSON_CHARACTERS", 100)
    records = [{"t": "a"}] * 20
    assert job(json.dumps(records), "t").count("t_de") == 20
    with pytest.raises(SampanError, match="over 100 characters"):
        job(json.dumps({"data": records}), "**")


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("name", "replace", "indent"), [("o", False, None), ("o.gz", True, 1)])
def test_a_resumed_job_ends_with_the_same_output_and_report(
    tmp_path, monkeypatch, shape, name, replace, indent
):
    monkeypatch.setattr(window, "WINDOW_LINES", 10)
    records = [{"k7": [f"one {n}", f"two {n}"], "n": None} for n in range(100, 150)]
    source, whole, broken = tmp_path / "in.json.gz", tmp_path / f"w{name}", tmp_path / name
    source.write_bytes(gzip.compress(SHAPES[shape](records, indent=indent).encode()))
    job = {"columns": ["**.k7", "**.n"], "replace": replace, "report": tmp_path / "report"}
    run(source, whole, Model(), **job)
    listed = job["report"].read_text()
    with pytest.raises(KeyboardInterrupt):
        run(source, broken, Model(stop_at="one 140"), **job)
    assert "k7" not in (tmp_path / f"{name}.sampan-journal").read_text().replace("**.k7", "")
    with (tmp_path / f"{name}.partial").open("ab") as partial:
        partial.write(b', {"k7": ["torn')
    with pytest.raises(SampanError, match="--replace setting has changed"):
        run(source, broken, **job | {"replace": not replace})

    summary = run(source, broken, model := Model(), **job)
    assert 0 < len(model.seen) < 60
    assert (broken.read_bytes(), summary.untranslated.total()) == (whole.read_bytes(), 50)
    assert job["report"].read_text() == listed
    second = json.loads(listed.splitlines()[1])
    assert (second["source"], second["translation"]) == ("two 107", "TWO 10")
    place = (0, "data.7.k7.1") if shape == "document" else (7, "k7.1")
    assert (second["record"], second["path"]) == place


@pytest.mark.parametrize("content", ['[{"t": "a"}, {"t": "a"}]', '{\n"t": "a"\n}', " [ ] "])
def test_an_array_or_a_document_keeps_its_byte_order_mark(job, content):
    assert job(f"\ufeff{content}", "t", replace=True) == f"\ufeff{content.replace('a', 'A')}"
