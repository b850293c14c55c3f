"""Rows, written to and read from a file of any format that has columns."""

import csv
import json

import pyarrow as pa
import pyarrow.parquet as pq

NESTED = ["jsonl", "json", "parquet"]
TABLES = ["csv", "tsv", *NESTED]

_DELIMITERS = {".csv": ",", ".tsv": "\t"}


def write_rows(path, rows):
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    elif path.suffix == ".json":
        path.write_text(json.dumps(rows, indent=1))
    elif path.suffix == ".jsonl":
        path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    else:
        with path.open("w", newline="") as file:
            writer = csv.DictWriter(file, rows[0], delimiter=_DELIMITERS[path.suffix])
            writer.writeheader()
            writer.writerows(rows)
    return path


def read_rows(path):
    """The scores and flags of CSV and TSV come as JSON has them."""
    if path.suffix == ".parquet":
        return pq.read_table(path).to_pylist()
    if path.suffix == ".json":
        return json.loads(path.read_text())
    if path.suffix == ".jsonl":
        return list(map(json.loads, path.read_text().splitlines()))
    with path.open(newline="") as file:
        rows = csv.DictReader(file, delimiter=_DELIMITERS[path.suffix])
        return [{name: _typed(name, cell) for name, cell in row.items()} for row in rows]


def _typed(name, cell):
    if name.endswith("_score"):
        return float(cell) if cell else None
    return cell.split() if name.endswith("_flags") else cell
