import json
from dataclasses import replace

import pytest
from msgspec import structs

from sampan.bench.ceilings import client_ceiling, host_share
from sampan.bench.random_model import write_random_model
from sampan.bench.speed import runs, selection
from sampan.bench.speed.benchmark import summarise_latency, summarise_runs
from sampan.bench.speed.runs import open_engine
from sampan.infer import Options, SampanError, Translator
from tests.bench.test_gpu_check import SMALL
from tests.support import hub_models
from tests.support.checkpoints import random_lines
from tests.support.command import sampan, succeeds


def test_the_command_writes_tables_json_and_a_plot(checkpoint, bundle, tmp_path):
    lines = random_lines(12)
    (tmp_path / "in").write_text("\n".join(lines))
    (tmp_path / "ref").write_text("\n".join(r.text for r in Translator(bundle).translate(lines)))
    options = ["--repeats", 1, "--threads", 1, "--device", "cpu", "--sweep-batches", 16]
    files = ["-i", "in", "-r", "ref", "-o", "out", "--copies", 2]
    result = succeeds("bench", "-m", checkpoint, *files, *options, cwd=tmp_path)

    assert result.stdout == (tmp_path / "out" / "bench.md").read_text()
    assert "Sampan int8: CPUExecutionProvider" in result.stdout
    assert (tmp_path / "out" / "bench.png").read_bytes().startswith(b"\x89PNG")
    found = json.loads((tmp_path / "out" / "bench.json").read_text())
    settings = [
        (r["cell"], r["engine"]["library"], r["engine"]["options"]) for r in found["throughput"]
    ]
    assert [(*names, o["precision"], o["prune"], o["batch_tokens"]) for *names, o in settings] == [
        ("As given", "Sampan", "int8", True, 1024),
        ("As given", "Sampan", "int8", False, 1024),
        ("As given", "Sampan", "fp32", True, 1024),
        ("As given", "Eager PyTorch", "fp32", True, 1024),
        ("As given", "Sampan", "int8", True, 16),
        ("Input x 2", "Sampan", "int8", True, 1024),
    ]
    assert all(options["raw"] for *_, options in settings)
    assert found["throughput"][2]["equal_to_eager"] == 1
    assert all(row["bleu"] is not None for row in found["throughput"])
    assert [row["callers"] for row in found["latency"]] == [1, 4, 16] * 2


@pytest.mark.parametrize("family", ["fixed-length", "nllb"])
def test_every_peer_does_the_same_search(tmp_path, monkeypatch, family):
    monkeypatch.setattr(runs, "in_own_process", lambda task, *arguments: task(*arguments))
    folder, languages, lines = tmp_path / "model", {}, hub_models.SENTENCES[:1] * 2
    if family == "nllb":
        languages = hub_models.saved(hub_models.nllb, folder).languages
    else:
        lines = write_random_model(folder, 5, SMALL)
    options = Options(device="cpu", precision="fp32", prune=False, threads=1, **languages)
    (ours,) = selection.sampan_engines(str(folder), options)
    peers = selection.peer_engines(str(folder), ours, tmp_path)
    assert [peer.library for peer in peers] == ["CTranslate2", "transformers"]

    expected, *others = (list(open_engine(engine).texts(lines)) for engine in (ours, *peers))
    assert others == [expected, expected]
    if family == "fixed-length":
        assert {len(text.split()) for text in expected} == {47}


def test_a_peer_gets_its_best_split_and_batch_even_if_others_run_out_of_memory(bundle, monkeypatch):
    def fake(engine, lines):
        if engine.options.batch_tokens > 512:
            raise SampanError("CUDA out of memory")
        seconds = len(lines) * (1 + abs(engine.options.batch_tokens - 256)) / engine.workers
        return runs.Measurement(seconds, 0, 0.0, None, "", [])

    monkeypatch.setattr(runs, "throughput", fake)
    (engine,) = selection.sampan_engines(str(bundle), Options(device="cpu", threads=4))
    for tokens in (128, 512, 2048, 1 << 20):
        start = selection.with_options(engine, batch_tokens=tokens)
        best, *spares = selection.best_settings(selection.tune(start, random_lines(2000)))
        assert (best.workers, best.options) == (4, replace(start.options, batch_tokens=256))
        assert [spare.workers for spare in spares] == ([2, 4] if tokens <= 512 else [])


def test_each_engine_is_scored_on_its_own_translations(bundle):
    (ours,) = selection.sampan_engines(str(bundle), Options(device="cpu"))
    eager = structs.replace(ours, library="Eager PyTorch")
    references = ["the boat is on the river", "we like green tea a lot"]
    texts = {ours: [references[0], "no"], eager: references}
    measured = {
        engine: [runs.Measurement(seconds, 0, 0.0, None, "", own) for seconds in (4, 1, 2)]
        for engine, own in texts.items()
    }
    first, second = summarise_runs("", 2, measured, references, "en")
    assert (first.lines_per_second, first.equal_to_eager, second.equal_to_eager) == (1, 0.5, 1)
    assert 0 < first.bleu < 60 < second.bleu == pytest.approx(100)


def test_latency_is_grouped_by_source_length():
    found = summarise_latency(None, 1, [0.9, 0.1, 0.5, 0.3, 0.7, 1.1], [50, 2, 20, 4, 30, 60])
    groups = [(group.shortest, group.longest, round(group.p50, 6)) for group in found.by_length]
    assert groups == [(2, 4, 0.2), (20, 30, 0.6), (50, 60, 1.0)]
    assert found.overall.p99 == pytest.approx(1.09)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-r", "ref"], "2 lines"),
        (["--sweep-beams", "1,x"], "commas"),
        (["--sweep-beams", 0], "beam"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_timed(checkpoint, tmp_path, arguments, message):
    (tmp_path / "in").write_text("a\nb\n")
    (tmp_path / "ref").write_text("a\n")
    result = sampan("bench", "-m", checkpoint, "-i", "in", *arguments, cwd=tmp_path)
    *before, last = result.stderr.splitlines()
    assert result.returncode == 1
    assert last.startswith("sampan: ")
    assert message in last
    assert all(line.startswith("Exporting") for line in before)


def test_the_ceilings_run(checkpoint, tmp_path):
    (tmp_path / "in").write_text("\n".join(random_lines(50)))
    assert 1 <= host_share(str(checkpoint), tmp_path / "in", raw=True).rows_per_step <= 200
    assert client_ceiling(str(checkpoint), tmp_path / "in") > 0
