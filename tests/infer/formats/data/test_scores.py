"""The columns that hold a translation's score and flags, which are alike in every format."""

import json

import pytest

from sampan.infer import SampanError
from tests.support.jobs import Model
from tests.support.stubs import run
from tests.support.tables import NESTED, TABLES, read_rows, write_rows

SCORE = -0.1  # of all that the stand-in model writes


def translated(tmp_path, kind, rows, column, **job):
    source, output = write_rows(tmp_path / f"a.{kind}", rows), tmp_path / f"b.{kind}"
    run(source, output, Model(), columns=[column], scores=True, **job)
    return read_rows(output)


@pytest.mark.parametrize("kind", TABLES)
@pytest.mark.parametrize(("replace", "name"), [(False, "text_de"), (True, "text")])
def test_a_translation_is_followed_by_its_score_and_flags(tmp_path, kind, replace, name):
    texts = ["a cat", "room 7", "https://example.org/"]
    rows = [{"text": text, "id": "x"} for text in texts]
    results = [("A CAT", SCORE, []), ("ROOM", SCORE, ["number"]), (texts[2], None, [])]
    expected = [
        {"text": source} | {name: text, f"{name}_score": score, f"{name}_flags": flags, "id": "x"}
        for source, (text, score, flags) in zip(texts, results, strict=True)
    ]
    written = translated(tmp_path, kind, rows, "text", replace=replace)
    assert [list(row.items()) for row in written] == [list(row.items()) for row in expected]


@pytest.mark.parametrize("kind", NESTED)
def test_a_list_gains_lists_with_null_for_what_was_not_translated(tmp_path, kind):
    rows = [{"turns": [{"choices": [["a cat"], ["room 7", None]]}]}]
    (row,) = translated(tmp_path, kind, rows, "turns.*.choices.1", replace=True)
    assert row["turns"] == [
        {
            "choices": [["a cat"], ["ROOM", None]],
            "choices_score": [[None], [SCORE, None]],
            "choices_flags": [[None], [["number"], None]],
        }
    ]


def test_an_object_may_have_keys_in_a_list_that_is_replaced(tmp_path):
    assert translated(tmp_path, "json", {"a": ["one", {"b": "two"}]}, "**", replace=True) == {
        "a": ["ONE", {"b": "TWO", "b_score": SCORE, "b_flags": []}],
        "a_score": [SCORE, None],
        "a_flags": [[], None],
    }


def test_candidates_in_a_table_have_their_scores_already(tmp_path):
    (row,) = translated(tmp_path, "csv", [{"a": "one"}], "a", options={"n_best": 2})
    assert list(row) == ["a", "a_de", "a_de_score", "a_de_2", "a_de_2_score", "a_de_flags"]


def test_the_flags_of_a_table_include_its_own(tmp_path):
    source, output = write_rows(tmp_path / "a.csv", [{"a": "one"}]), tmp_path / "b.csv"
    run(source, output, lambda _: "=sum", columns=["a"], scores=True)
    assert read_rows(output)[0]["a_de_flags"] == ["formula"]


@pytest.mark.parametrize(
    ("name", "content", "columns", "message"),
    [
        ("a.txt", "one", [], "--scores is for csv"),
        ("a.json", '["one"]', ["*"], "no key for its score"),
        ("a.csv", "a,a_score\none,1", ["a"], "already has a column 'a_score'"),
        ("a.jsonl", json.dumps({"a": "one", "a_flags": 1}), ["a"], "already has 'a_flags'"),
    ],
)
def test_scores_need_a_place(tmp_path, name, content, columns, message):
    (source := tmp_path / name).write_text(content)
    with pytest.raises(SampanError, match=message):
        run(source, tmp_path / f"new-{name}", columns=columns, replace=bool(columns), scores=True)
