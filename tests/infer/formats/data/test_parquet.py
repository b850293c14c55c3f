import json
from datetime import datetime
from decimal import Decimal
from io import BytesIO
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sampan.infer import SampanError, window
from sampan.infer.formats.data import parquet
from sampan.infer.formats.record import FormatOptions
from sampan.infer.jobs.job import Job, run_job
from tests.support.command import refusal
from tests.support.formats import TEXTS, hostile, mapped, rewritten
from tests.support.jobs import Model
from tests.support.stubs import run, stub

TURN = pa.struct([pa.field("role", pa.string(), nullable=False), ("content", pa.large_string())])
SCHEMA = pa.schema(
    {
        "id": pa.int64(),
        "text": pa.string(),
        "kind": pa.dictionary(pa.int8(), pa.string()),
        "turns": pa.list_(TURN),
        "deep": pa.struct([("tags", pa.large_list(pa.list_(pa.string()))), ("n", pa.float32())]),
    },
    metadata={"mine": "kept"},
)


def maybe(strategy):
    return st.none() | strategy


def several(strategy):
    return maybe(st.lists(maybe(strategy), max_size=2))


ROWS = st.lists(
    st.fixed_dictionaries(
        {
            "id": maybe(st.integers(0, 9)),
            "text": maybe(TEXTS),
            "kind": maybe(TEXTS),
            "turns": several(st.fixed_dictionaries({"role": TEXTS, "content": maybe(TEXTS)})),
            "deep": maybe(
                st.fixed_dictionaries({"tags": several(several(TEXTS)), "n": st.just(1.5)})
            ),
        }
    ),
    max_size=5,
)


@pytest.fixture
def job(tmp_path):
    def translated(table, *columns, storage=None, **settings):
        pq.write_table(table, tmp_path / "in.parquet", **storage or {})
        source, output = tmp_path / "in.parquet", tmp_path / "out.parquet"
        translated.summary = run(source, output, columns=columns, **settings)
        assert not list(tmp_path.glob("out.parquet.*"))
        return pq.ParquetFile(output)

    return translated


def in_memory(table, translate, **options):
    source, output = pa.BufferOutputStream(), BytesIO()
    pq.write_table(table, source, row_group_size=3)
    content = source.getvalue().to_pybytes()
    lines = BytesIO(rewritten(content, "parquet", translate, **options))
    reading = FormatOptions("a", "parquet", language="de", **options)
    parquet.assemble(BytesIO(content), lines, output, reading)
    return pq.read_table(BytesIO(content)), pq.read_table(output)


@settings(max_examples=40)
@given(ROWS)
def test_parquet_round_trips_and_keeps_its_structure(rows):
    table = pa.Table.from_pylist(rows, SCHEMA)
    before, same = in_memory(table, str, columns=["**"], replace=True)
    assert same.schema.equals(before.schema, check_metadata=True)
    assert same.to_pylist() == rows
    _, replaced = in_memory(table, hostile, columns=["**"], replace=True)
    assert (replaced.schema, replaced.to_pylist()) == (before.schema, mapped(rows, hostile))
    _, added = in_memory(table, hostile, columns=["text", "kind"])
    assert added.drop_columns(["text_de", "kind_de"]).to_pylist() == rows
    assert added["text_de"].to_pylist() == replaced["text"].to_pylist()


def test_nested_columns_gain_their_neighbours_even_where_they_are_empty(job):
    turns = [[{"role": "a", "content": "hi"}, {"role": "b", "content": None}], None, []]
    table = pa.table({"turns": pa.array(turns, pa.list_(TURN)), "tags": [["x", None], [], None]})
    output = job(table, "turns.*.content", "tags").read()
    assert output.column_names == ["turns", "tags", "tags_de"]
    assert output["tags_de"].to_pylist() == [["X", None], [], None]
    assert [turn["content_de"] for turn in output["turns"][0].as_py()] == ["HI", None]
    assert job.summary.untranslated.total() == 4
    for rows in (table.slice(1), table.slice(0, 0)):
        assert job(rows, "turns.*.content", "tags").schema_arrow == output.schema


@pytest.mark.parametrize(
    ("kind", "value", "column", "expected"),
    [
        (pa.list_(pa.string(), 2), ["a", "b"], "t.1", ["a", "B"]),
        (
            pa.map_(pa.string(), pa.string()),
            [("k", "a"), ("l", "b")],
            "t.l",
            [("k", "a"), ("l", "B")],
        ),
        (pa.map_(pa.int8(), pa.list_(pa.string())), [(1, ["a"])], "**", [(1, ["A"])]),
        (pa.string_view(), "a", "T", "A"),
        (pa.null(), None, "t", None),
    ],
)
def test_each_kind_of_column_keeps_its_type(job, kind, value, column, expected):
    output = job(pa.table({"t": pa.array([value] * 2, kind)}), column).read()
    assert output["t_de"].type == output["t"].type
    assert output.to_pylist() == [{"t": value, "t_de": expected}] * 2


def test_other_columns_row_groups_and_compression_are_kept(job, monkeypatch):
    monkeypatch.setattr(parquet, "_GROUP_ROWS", 3)
    others = {
        "when": [datetime(2020, 1, 2)] * 6,
        "price": [Decimal("1.10")] * 6,
        "b": [b"\xff"] * 6,
    }
    codecs = {"when": "NONE", "price": "GZIP", "b": "LZ4", "text": "ZSTD"}
    storage = {"compression": codecs, "row_group_size": 4, "use_deprecated_int96_timestamps": True}
    output = job(pa.table(others | {"text": ["a"] * 6}), "text", storage=storage)
    groups = list(map(output.metadata.row_group, range(output.num_row_groups)))
    assert [group.num_rows for group in groups] == [3, 1, 2]
    columns = list(map(groups[0].column, range(5)))
    assert [own.compression for own in columns] == ["UNCOMPRESSED", "GZIP", "LZ4", "ZSTD", "ZSTD"]
    assert columns[0].physical_type == "INT96"
    assert output.read(list(others)).to_pydict() == others


def test_metadata_that_only_the_footer_has_is_kept(tmp_path):
    table = pa.table({"t": ["a"]})
    with pq.ParquetWriter(tmp_path / "a.parquet", table.schema) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata({"geo": "{}"})
    run(tmp_path / "a.parquet", tmp_path / "b", columns=["t"])
    assert pq.read_metadata(tmp_path / "b").metadata[b"geo"] == b"{}"


def test_candidates_are_a_column_of_lists(job):
    output = job(pa.table({"t": ["a", None]}), "t", options={"n_best": 2}).read()
    assert output["t_de_candidates"].to_pylist() == [[{"text": "A", "score": -0.1}], None]


@pytest.mark.parametrize(
    ("columns", "message"),
    [([], "needs --column.* t, t_de"), (["n"], "no column 'n'"), (["t"], "already has 't_de'")],
)
def test_a_wrong_column_is_named(job, columns, message):
    with pytest.raises(SampanError, match=message):
        job(pa.table({"t": ["a"], "t_de": ["b"], "n": [1]}), *columns)


def test_a_row_of_invalid_bytes_stops_or_is_kept(job):
    table = pa.table({"t": pa.array([b"a", b"\xff"]).view(pa.string())})
    with pytest.raises(SampanError, match=r"line 2: .*not valid UTF-8"):
        job(table, "t", replace=True)
    output = job(table, "t", replace=True, keep_broken=True).read()
    assert output["t"].cast(pa.binary()).to_pylist() == [b"A", b"\xff"]


def test_what_cannot_be_done_is_refused_before_the_model_is_opened(tmp_path):
    (source := tmp_path / "a.parquet").write_bytes(b"PAR1 cut short")
    arguments = "translate", "-m", "none", "-i", source, "--column", "t"
    assert "cannot be piped. Give -o a file." in refusal(*arguments)
    assert "'.[parquet]'" in refusal(*arguments, "-o", tmp_path / "b", without=["pyarrow"])
    with pytest.raises(SampanError, match="cannot be read as Parquet"):
        run(source, tmp_path / "b", columns=["t"])


class Shards:
    """A job on a folder of two shards."""

    def __init__(self, root):
        self.root, self.output = root, root / "out" / "a.parquet"
        (root / "in").mkdir()
        for name in "ab":
            self.write(name)
        self.run(output="whole")
        self.expected = self.results("whole")

    def write(self, name, number=0):
        rows = [{"t": [f"{name} {n}"], "n": number} for n in range(100, 135)]
        pq.write_table(pa.Table.from_pylist(rows), self.root / "in" / f"{name}.parquet")

    def run(self, model=None, output="out"):
        folder = self.root / output
        job = Job(inputs=[self.root / "in"], output=folder, report=folder / "r", columns=["t"])
        return run_job(job, lambda: stub(model or Model()))

    def results(self, output="out"):
        return {path.name: path.read_bytes() for path in (self.root / output).glob("[!.]*")}

    def side_files(self):
        return list((self.root / "out" / ".sampan").iterdir())


@pytest.fixture
def shards(tmp_path, monkeypatch):
    monkeypatch.setattr(window, "WINDOW_LINES", 10)
    return Shards(tmp_path)


@pytest.mark.parametrize("moment", ["translating", "assembling", "renaming", "renamed"])
def test_an_interrupted_shard_ends_like_an_unbroken_one(shards, monkeypatch, moment):
    def stop(*arguments):
        if moment == "renamed":
            arguments[0].rename(arguments[1])
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(*(parquet, "_storage") if moment == "assembling" else (Path, "replace"), stop)
        with pytest.raises(KeyboardInterrupt):
            shards.run(Model(stop_at="a 125" if moment == "translating" else None))
    assert {
        path.stat().st_mode & 0o77 for path in shards.side_files() if "partial" in path.name
    } == {0}
    assert shards.run(model := Model()).errors == []
    assert "a 105" not in model.seen
    assert shards.results() == shards.expected
    assert [path.suffix for path in shards.side_files()] == [".sampan-journal"] * 2


def test_a_rerun_skips_a_shard_until_any_column_changes_and_spares_an_edit(shards):
    shards.run()
    assert (shards.run().skipped, shards.results()) == (2, shards.expected)
    assert json.loads(shards.results()["r"].splitlines()[0])["translation"] == "A 10"
    shards.write("a", 1)
    assert (shards.run().skipped, pq.read_table(shards.output)["n"][0].as_py()) == (1, 1)
    shards.output.write_text("mine")
    shards.write("a", 2)
    assert ["has been edited" in str(error) for error in shards.run().errors] == [True]


def test_a_text_that_moved_within_its_row_is_a_changed_input(tmp_path, monkeypatch):
    monkeypatch.setattr(window, "WINDOW_LINES", 2)
    source, rest = tmp_path / "a.parquet", [[f"row {number}"] for number in range(20)]
    pq.write_table(pa.table({"t": [["a", None], *rest]}), source)
    with pytest.raises(KeyboardInterrupt):
        run(source, tmp_path / "out", Model(stop_at="row 19"), columns=["t"])
    pq.write_table(pa.table({"t": [[None, "a"], *rest]}), source)
    with pytest.raises(SampanError, match="The input has changed"):
        run(source, tmp_path / "out", columns=["t"])
