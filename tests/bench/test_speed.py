import json
import os
import signal
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
from msgspec import structs

from sampan.bench.ceilings import client_ceiling, host_share
from sampan.bench.random_model import write_random_model
from sampan.bench.speed import budget, report, selection
from sampan.bench.speed.benchmark import run_benchmark
from sampan.bench.speed.latency import summarise_latency
from sampan.bench.speed.processes import OwnProcess
from sampan.bench.speed.runs import open_engine
from sampan.bench.speed.selection import ONLY_LATENCY, THOROUGH, BenchmarkPlan
from sampan.infer import Options, SampanError, Translator
from tests.bench.test_gpu_check import SMALL
from tests.support import hub_models
from tests.support.checkpoints import random_lines
from tests.support.command import command, sampan, succeeds
from tests.support.marian_models import write_marian

ONE_CORE = Options(device="cpu", threads=1)


@pytest.fixture
def one_process(monkeypatch):
    monkeypatch.setattr(OwnProcess, "call", lambda _, task, *arguments: task(*arguments))
    monkeypatch.setattr(os, "sched_setaffinity", lambda *_: None, raising=False)


@pytest.fixture(scope="module")
def marian(tmp_path_factory):
    write_random_model(folder := tmp_path_factory.mktemp("marian"), 5, SMALL)
    return folder


def settings(model, plan, has_references=True, options=ONE_CORE):
    return [e.engine.setting for e in selection.entries(str(model), options, plan, has_references)]


def test_the_command_writes_tables_json_and_a_plot(checkpoint, bundle, tmp_path):
    lines = [*random_lines(12), ""]
    (tmp_path / "in").write_text("\n".join(lines) + "\n")
    translated = Translator(bundle, prune=False, raw=True).translate(lines)
    (tmp_path / "ref").write_text("".join(f"{result.text}\n" for result in translated))
    options = ["--repeats", 1, "--threads", 1, "--device", "cpu", "--lines", 10]
    sweeps = ["--sweep-beams", 4, "--sweep-batches", 16, "--copies", 2]
    files = ["-i", "in", "-r", "ref", "-o", "out"]
    result = succeeds("bench", "-m", checkpoint, *files, *options, *sweeps, cwd=tmp_path)

    assert result.stdout == (tmp_path / "out" / "bench.md").read_text()
    assert "a sample of 10 lines out of 12" in result.stdout
    assert "Sampan int8: CPUExecutionProvider" in result.stdout
    assert result.stdout.splitlines()[-1].startswith("A run with an input of")
    assert result.stderr.partition(" lines/s")[0].splitlines()[-1].startswith("Sampan int8, beam 4")
    assert (tmp_path / "out" / "bench.png").read_bytes().startswith(b"\x89PNG")
    found = json.loads((tmp_path / "out" / "bench.json").read_text())
    rows = [(r["engine"]["library"], r["engine"]["options"], r) for r in found["throughput"]]
    assert [(name, o["precision"], o["prune"], r["variation"]) for name, o, r in rows] == [
        ("Sampan", "int8", True, ""),
        ("Eager PyTorch", "fp32", True, ""),
        ("Sampan", "fp32", False, ""),
        ("Sampan", "int8", True, "batches of 16"),
        ("Sampan", "int8", True, "2 copies of the input"),
    ]
    assert all(options["raw"] for _, options, _ in rows)
    assert found["throughput"][2]["quality"]["chrf"]["score"] == 100  # each line has its reference
    assert found["throughput"][3]["batch_tokens"] == 16
    assert [row["callers"] for row in found["latency"]] == [1, 1]


def test_ctrl_c_keeps_what_was_measured(bundle, tmp_path):
    (tmp_path / "in").write_text("\n".join(random_lines(12)))
    arguments = command("bench", "-m", bundle, "-i", "in", "-o", "out", "--repeats", 10)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(arguments, cwd=tmp_path, start_new_session=True, **pipes) as process:
        next(line for line in process.stderr if "lines/s; about" in line)
        os.killpg(process.pid, signal.SIGINT)
        printed, messages = process.communicate(timeout=120)
    assert process.returncode == 130
    assert "Traceback" not in messages
    assert "ended early" in printed
    assert "| Sampan fp32 " in printed
    assert {path.name for path in (tmp_path / "out").iterdir()} == set(report.FILES)


def test_the_default_leaves_out_what_is_slow_and_thorough_does_not(marian):
    beams = ("beam 4", "beam 2", "greedy")
    quick = [f"{name} int8, {beam}" for beam in beams for name in ("Sampan", "CTranslate2")]
    exact = "Sampan fp32 unpruned, beam 4"
    assert settings(marian, BenchmarkPlan()) == [*quick[:2], exact, *quick[2:]]
    int8 = BenchmarkPlan(precisions=["int8"])
    assert settings(marian, int8) == quick
    assert exact in settings(marian, int8, has_references=False)
    names = ("Sampan", "CTranslate2", "transformers")
    floats = [f"{name} fp32, {beam}" for beam in beams for name in names]
    unpruned = [exact, "Sampan int8 unpruned, beam 4"]
    assert sorted(settings(marian, THOROUGH)) == sorted([*quick, *floats, *unpruned])


@pytest.mark.usefixtures("one_process")
def test_each_model_and_precision_is_measured_against_its_exact_search(checkpoint, marian):
    models, lines = [str(checkpoint), str(marian)], (marian / "input.txt").read_text().splitlines()
    plan = BenchmarkPlan(precisions=["int8", "fp32"], beam_sizes=[], repeats=2, latency_lines=0)
    found = run_benchmark(models, lines, None, ONE_CORE, structs.replace(plan, tune=True))
    ours = [row for row in found.throughput if row.engine.library == "Sampan"]
    rows = [("Sampan int8", 2), ("Sampan fp32", 2), ("Sampan fp32 unpruned", 1)]
    expected = [(model, *row) for model in models for row in rows]
    assert [(row.engine.model, row.engine.name, len(row.rates)) for row in ours] == expected
    assert [choice.exact for choice in found.choices] == [ours[2].engine, ours[5].engine]
    assert ours[2].quality.same_lines == ours[5].quality.same_lines == 1
    assert {trial.engine.library for trial in found.trials} == {"Eager PyTorch", "CTranslate2"}
    assert report.as_text(found).count("a faster setting loses agreement") == 2


@pytest.mark.usefixtures("one_process")
def test_a_peer_that_fails_is_left_out(marian, monkeypatch, cache):
    def fail(*_):
        raise SampanError("It cannot convert this.")

    monkeypatch.setattr("sampan.bench.speed.ctranslate2_peer.convert", fail)
    plan = BenchmarkPlan(precisions=["int8"], repeats=1, latency_lines=1)
    found = run_benchmark([str(marian)], ["w1 w2"], ["w3"], ONE_CORE, plan)
    assert [row.engine.library for row in (*found.throughput, *found.latency)] == ["Sampan"] * 4
    assert not list(cache.glob("ctranslate2/*/*/*"))


@pytest.mark.parametrize(
    ("form", "plan", "peers"),
    [
        ("bin", {}, ["fxtranslate int8, greedy"]),
        ("bin", {"beam_sizes": []}, ["Eager PyTorch fp32, beam 4"]),
        ("npz", {}, ["Eager PyTorch fp32, beam 4", "Eager PyTorch fp32, greedy"]),
        ("bin", {"peers": ["eager"]}, ["Eager PyTorch fp32, beam 4", "Eager PyTorch fp32, greedy"]),
        ("bin", {"peers": []}, []),
    ],
)
def test_fxtranslate_meets_the_greedy_search_of_firefoxs_files(tmp_path, form, plan, peers):
    found = settings(write_marian(tmp_path, form), BenchmarkPlan(**{"beam_sizes": [1]} | plan))
    assert [setting for setting in found if not setting.startswith("Sampan")] == peers


def test_fxtranslate_is_given_the_files_of_a_model_from_the_registry(registry, tmp_path):
    registry.add("zh", "en", write_marian(tmp_path))
    options = replace(ONE_CORE, beam_size=1, source="zh", target="en")
    plan = BenchmarkPlan(precisions=["int8"], beam_sizes=[])
    _, theirs = selection.entries("firefox", options, plan, True)
    found = [Path(file).read_bytes() for file in selection.prepared(theirs.engine).files]
    names = "model.zhen.intgemm.alphas.bin", "vocab.zhen.spm", "vocab.zhen.spm"
    assert found == [(tmp_path / name).read_bytes() for name in names]


def test_marians_files_run_beside_eager_pytorch(tmp_path):
    options = Options(device="cpu", precision="fp32", threads=1)
    rows = selection.entries(
        str(write_marian(tmp_path)), options, BenchmarkPlan(beam_sizes=[]), True
    )
    assert [row.engine.library for row in rows] == ["Sampan", "Eager PyTorch"]
    ours = selection.prepared(rows[0].engine)
    engines, lines = (ours, selection.prepared(rows[1].engine, ours.bundle)), random_lines(5)
    expected, found = (list(open_engine(engine).texts(lines)) for engine in engines)
    assert found == expected


@pytest.mark.usefixtures("one_process")
@pytest.mark.parametrize("family", ["fixed-length", "nllb"])
def test_every_peer_does_the_same_search(marian, tmp_path, family):
    folder, languages, lines = marian, {}, (marian / "input.txt").read_text().splitlines()
    if family == "nllb":
        folder, lines = tmp_path / "model", hub_models.SENTENCES[:1] * 2
        languages = hub_models.saved(hub_models.nllb, folder).languages
    options = Options(device="cpu", precision="fp32", prune=False, threads=1, **languages)
    plan = BenchmarkPlan(eager=True, beam_sizes=[])
    ours, *peers = (entry.engine for entry in selection.entries(str(folder), options, plan, True))
    assert [peer.library for peer in peers] == ["CTranslate2", "transformers"]
    ours = selection.prepared(ours)
    peers = [selection.with_usual_batch(selection.prepared(p, ours.bundle), lines) for p in peers]

    expected, *others = (list(open_engine(engine).texts(lines)) for engine in (ours, *peers))
    assert others == [expected, expected]
    if family == "fixed-length":
        assert {len(text.split()) for text in expected} == {47}


@pytest.mark.parametrize("tokens", [64, 256, 2048, 1 << 20])
def test_a_peer_gets_its_best_split_and_batch_even_if_others_run_out_of_memory(bundle, tokens):
    def rate(engine):
        if engine.options.batch_tokens > 512:
            raise SampanError("CUDA out of memory")
        return (2 if engine.workers == 2 else 1) / (1 + abs(engine.options.batch_tokens - 256))

    options = Options(device="cpu", threads=4, batch_tokens=tokens)
    start = selection.prepared(selection.entries(str(bundle), options, THOROUGH, True)[0].engine)
    best = selection.tune(start, random_lines(2000), rate)[0].engine
    assert (best.workers, best.options.batch_tokens) == (2, 256)


@pytest.mark.parametrize(
    ("available", "most", "size"),
    [(997, 1000, 997), (997, 380, 350), (10**6, 1499, 1000), (997, 1, 30), (12, 1, 12)],
)
def test_the_sample_is_the_largest_round_one_that_fits(available, most, size):
    assert budget.sample_size(available, lambda count: count <= most) == size


@pytest.mark.usefixtures("one_process")
def test_latency_alone_has_many_callers_and_a_short_call_during_a_long_one(marian, tmp_path):
    lines = ["w1", *(marian / "input.txt").read_text().splitlines()]
    plan = structs.replace(ONLY_LATENCY, latency_lines=3)
    found = run_benchmark([str(marian)], lines, None, replace(ONE_CORE, beam_size=1), plan)
    assert not found.throughput
    rows = [(row.engine.library, row.callers) for row in found.latency]
    assert rows == [(name, count) for name in ("Sampan", "CTranslate2") for count in (1, 4, 16)]
    assert found.sharing[0].short_tokens == 2

    times = {"in_one_call": 2, "from_threads": 3, "short_alone": 0.1, "short_during": [0.9, 0.2, 0]}
    found.sharing[0] = structs.replace(found.sharing[0], **times)
    report.write(found, tmp_path)
    text = (tmp_path / "bench.md").read_text()
    assert "Speed against CTranslate2" in text
    ratios = [line.split("|")[-2].strip() for line in text.splitlines()[-3:]]
    assert ratios == ["1.50 x", "2.00 x", "9.00 x"]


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
        (["--peers", "fxtranslate"], "Firefox's int8 files"),
        (["--peers", "eager,marian"], "Unknown peer 'marian'"),
        (["-m", "misspelt"], "misspelt"),
        (["--precision", "int8", "--precision", "int4"], "int4"),
        (["-r", "in", "-r", "in"], "--reference is given more than once"),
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
    assert not before


def test_the_ceilings_run(checkpoint, tmp_path):
    (tmp_path / "in").write_text("\n".join(random_lines(50)))
    assert 1 <= host_share(str(checkpoint), tmp_path / "in", raw=True).rows_per_step <= 200
    assert client_ceiling(str(checkpoint), tmp_path / "in") > 0
