"""Data sets are read in flat memory."""

import json
import tracemalloc

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sampan.infer import Translation, window
from sampan.infer.formats.data import json as json_format
from sampan.infer.formats.data import parquet
from sampan.infer.jobs.job import Job, run_job
from tests.support.stubs import stub


@pytest.mark.parametrize("name", ["a.json", "a.parquet"])
def test_ten_times_the_records_take_no_more_memory(tmp_path, monkeypatch, name):
    monkeypatch.setattr(window, "WINDOW_LINES", 50)
    monkeypatch.setattr(json_format, "MAX_RECORD_CHARACTERS", 5000)
    monkeypatch.setattr(parquet, "_READ_ROWS", 50)
    monkeypatch.setattr(parquet, "_GROUP_ROWS", 50)

    def peak(count):
        rows, source = [{"t": f"{n:0200}"} for n in range(count)], tmp_path / name
        if name.endswith("json"):
            source.write_text(json.dumps(rows))
        else:
            pq.write_table(pa.Table.from_pylist(rows), source)
        translator = stub()
        translator.by_window = lambda windows, _: ([*map(Translation, own)] for own in windows)
        job = Job(inputs=[source], output=tmp_path / "out", columns=["t"])
        tracemalloc.start()
        try:
            assert run_job(job, lambda: translator).lines == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(1)  # which imports what a job needs
    assert peak(2000) < 1.5 * peak(200)
