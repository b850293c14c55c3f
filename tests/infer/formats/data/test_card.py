"""A translated data set's folder describes its own files, so that its readers can open it."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

from sampan.infer import SampanError
from tests.support.stubs import run

TEXT, LABEL = {"name": "text", "dtype": "string"}, {"name": "label", "dtype": {"class_label": {}}}
TEXT_DE = TEXT | {"name": "text_de"}
STRINGS = {"sequence": "string"}
SPARK = b"org.apache.spark.sql.parquet.row.metadata"


def card(info):
    return f"---\n# mine\n{yaml.safe_dump({'dataset_info': info})}\nlicense: mit\n---\nAbout it.\n"


def translated(tmp_path, files, column, **job):
    (folder := tmp_path / "in").mkdir()
    for name, content in files.items():
        (folder / name).write_text(content)
    run(folder, tmp_path / "out", columns=[column], **job)
    return {path.name: path.read_text() for path in (tmp_path / "out").glob("[!.]*")}


def nested(kind, content):
    return {"name": "a", kind: content}


@pytest.mark.parametrize(
    ("column", "row", "before", "after"),
    [
        ("Text", {"text": "x"}, [TEXT, LABEL], [TEXT, TEXT_DE, LABEL]),
        ("a", {"a": ["x"]}, [nested("list", "string")], None),
        ("a.*.text", {"a": [{"text": "x"}]}, [nested("list", [TEXT])], [TEXT, TEXT_DE]),
        ("a.text", {"a": {"text": ["x"]}}, [nested("sequence", [TEXT])], [TEXT, TEXT_DE]),
        ("**", {"a": {"text": "x"}}, [nested("struct", [LABEL, TEXT])], [LABEL, TEXT, TEXT_DE]),
    ],
)
def test_the_card_lists_the_new_columns(tmp_path, column, row, before, after):
    if after is None:
        after = [*before, before[0] | {"name": "a_de"}]
    elif before[0]["name"] == "a":
        after = [{key: after if key != "name" else "a" for key in before[0]}]
    files = {"a.jsonl": json.dumps(row), "README.md": card([{"features": before}])}
    written = translated(tmp_path, files, column)["README.md"]
    assert written.startswith("---\n# mine\n")
    assert written.endswith("\nlicense: mit\n---\nAbout it.\n")
    assert yaml.safe_load(written.split("---")[1])["dataset_info"] == [{"features": after}]


@pytest.mark.parametrize(
    ("file", "content", "feature", "score", "flags"),
    [
        ("a.jsonl", '{"a": "x"}', {"dtype": "string"}, {"dtype": "float64"}, STRINGS),
        ("a.jsonl", '{"a": ["x"]}', {"list": "string"}, {"list": "float64"}, {"list": STRINGS}),
        ("a.csv", "a\nx\n", {"dtype": "string"}, {"dtype": "float64"}, {"dtype": "string"}),
    ],
)
def test_the_card_lists_scores_and_flags(tmp_path, file, content, feature, score, flags):
    features = [feature | {"name": "a"}, score | {"name": "a_score"}, flags | {"name": "a_flags"}]
    files = {file: content, "README.md": card({"features": features[:1]})}
    written = translated(tmp_path, files, "a", replace=True, scores=True)["README.md"]
    assert yaml.safe_load(written.split("---")[1])["dataset_info"] == {"features": features}


def test_parallel_texts_become_a_struct(tmp_path):
    features = [nested("dtype", {"translation": {"languages": ["text"]}})]
    files = {"a.jsonl": '{"a": {"text": "x"}}', "README.md": card({"features": features})}
    written = yaml.safe_load(translated(tmp_path, files, "a.text")["README.md"].split("---")[1])
    assert written["dataset_info"] == {"features": [nested("struct", [TEXT, TEXT_DE])]}


def test_a_card_stays_when_no_column_is_added(tmp_path):
    files = {"a.jsonl": '{"text": "x"}', "README.md": card({"features": [TEXT]})}
    assert translated(tmp_path, files, "text", replace=True)["README.md"] == files["README.md"]


def test_an_older_card_leaves_the_features_to_the_files(tmp_path):
    older = json.dumps({"default": {"license": "mit", "features": {"text": {}}}})
    written = translated(
        tmp_path, {"a.jsonl": '{"text": "x"}', "dataset_infos.json": older}, "text"
    )
    assert json.loads(written["dataset_infos.json"]) == {"default": {"license": "mit"}}


def test_a_card_that_cannot_be_read_is_named(tmp_path):
    files = {"a.jsonl": '{"text": "x"}', "README.md": card({"features": ["text"]})}
    with pytest.raises(SampanError, match=r"README\.md, line 1: its list of features"):
        translated(tmp_path, files, "text")


def test_nothing_of_sparks_describes_the_old_files(tmp_path):
    (folder := tmp_path / "in").mkdir()
    table = pa.table({"text": ["x"]}, metadata={SPARK: "{}", "mine": "kept"})
    pq.write_table(table, folder / "part-0.parquet")
    for name in ("_metadata", "_common_metadata"):
        pq.write_metadata(table.schema, folder / name)
    (folder / "_SUCCESS").touch()
    summary = run(folder, tmp_path / "out", columns=["text"])

    assert [path.name for path in summary.left_out] == ["_common_metadata", "_metadata"]
    assert pq.read_table(tmp_path / "out").to_pylist() == [{"text": "x", "text_de": "X"}]
    written = pq.ParquetFile(tmp_path / "out" / "part-0.parquet")
    assert written.schema_arrow.metadata == {b"mine": b"kept"}
    assert SPARK not in written.metadata.metadata
