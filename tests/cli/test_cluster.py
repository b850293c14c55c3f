import json
import os
import platform
import shutil
import signal
import socket
import subprocess
from contextlib import closing
from types import SimpleNamespace

import dask
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sampan.infer import Options
from sampan.infer.cluster import remote, shares
from sampan.infer.cluster.connection import Connection
from sampan.infer.errors import ClusterError
from sampan.infer.jobs.job import Job, run_job
from sampan.models import load
from tests.support.checkpoints import random_lines
from tests.support.cluster import Cluster, until
from tests.support.command import command, refusal, succeeds
from tests.support.marian_models import write_marian
from tests.support.stubs import stub

IMPATIENT = os.environ | {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "3s"}
NO_SAMPAN = "import sys; sys.modules['sampan'] = None"
# Preloaded by a worker: it logs each model that it opens, and each window. It takes
# its time over them, without work, so that a test can step in while a job is under way.
SPY = """
import sys, time
from sampan.infer import Translator
def spy(name):
    def wrapper(*arguments, original=getattr(Translator, name), **options):
        print("spied", name, file=sys.stderr, flush=True)
        time.sleep(0.05)
        return original(*arguments, **options)
    setattr(Translator, name, wrapper)
if Translator.__init__.__name__ != "wrapper":  # Dask loads this more than once
    spy("__init__"), spy("by_window")
"""
# Preloaded by a worker: its memory runs out on one text.
BAD_TEXT = """
from sampan.infer import SampanError, Translator
def by_window(self, windows, route, original=Translator.by_window):
    if any("poison" in window for window in windows):
        raise SampanError.format("Memory ran out. Lower {beam_size}.")
    return original(self, windows, route)
Translator.by_window = by_window
"""


def start_job(model, folder, *options):
    arguments = command("translate", "-m", model, "-i", "../in", "-o", "out", "--report", "report")
    arguments[3] = f"import sampan.infer.window as b; b.WINDOW_LINES = 4; {arguments[3]}"
    folder.mkdir(exist_ok=True)
    (terms := folder.parent / "terms.csv").write_text("ferry,Fähre")
    arguments += ["--glossary", str(terms)]
    environment = IMPATIENT | {"SAMPAN_CACHE": os.environ["SAMPAN_CACHE"]}
    return subprocess.Popen(
        [*arguments, *options], cwd=folder, stderr=subprocess.PIPE, text=True, env=environment
    )


def ending(job):
    _, stderr = job.communicate(timeout=200)
    assert "Traceback" not in stderr
    assert len(stderr.splitlines()) < 12, stderr
    return job.returncode, stderr.splitlines()[-1]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def windows_of(worker):
    return worker.log.read_text().count("spied by_window")


@pytest.fixture(scope="module")
def local(checkpoint, tmp_path_factory):
    folder = tmp_path_factory.mktemp("jobs")
    (folder / "in").write_text("\n".join([*random_lines(299, 1, 8), "ferry"]))
    assert ending(start_job(checkpoint, folder / "local", "--device", "cpu"))[0] == 0
    assert (folder / "local/out").read_text().endswith("\nFähre\n")
    return folder / "local"


@pytest.fixture
def cluster(tmp_path):
    with Cluster(
        tmp_path, "--preload", NO_SAMPAN, SAMPAN_CACHE=str(tmp_path / "unused")
    ) as started:
        yield started
    assert not (tmp_path / "unused").exists()


def test_workers_that_join_and_die_leave_the_bytes_of_a_local_run(checkpoint, local, cluster):
    folder, options = local.with_name("busy"), ["--cluster", cluster.address, "--device", "cpu"]
    first, second = (cluster.add_worker("--preload", SPY) for _ in range(2))
    assert ending(start_job(checkpoint, folder, *options))[0] == 0
    assert contents(folder) == contents(local)
    for worker in (first, second):
        assert worker.log.read_text().count("spied __init__") == 1
    assert windows_of(first) + windows_of(second) == 75 + 2  # the last two are cut in halves

    lines, before = "\n".join(random_lines(9)), [windows_of(first), windows_of(second)]
    here, there = (
        succeeds("translate", "-m", checkpoint, *given, stdin=lines).stdout
        for given in (options[2:], options)
    )
    assert there == here
    assert [windows_of(first) - before[0], windows_of(second) - before[1]] == [1, 1]

    shutil.rmtree(folder)
    before, job = windows_of(first), start_job(checkpoint, folder, *options)
    until(lambda: windows_of(first) > before + 3)
    first.kill()
    second.send_signal(signal.SIGSTOP)  # so that the job lasts until the next one has joined
    late = cluster.add_worker("--preload", SPY)
    second.send_signal(signal.SIGCONT)
    assert ending(job)[0] == 0
    assert contents(folder) == contents(local)
    assert windows_of(late)


@pytest.mark.parametrize(
    ("sizes", "workers", "counts"),
    [
        ([500], 1, [1]),
        ([500], 3, [3]),
        ([2], 3, [2]),
        ([0], 3, [1]),
        ([500, 7], 2, [2, 1]),
        ([500] * 6, 4, [1, 1, 2, 2, 2, 2]),
    ],
)
def test_the_last_windows_are_shared_among_the_workers(sizes, workers, counts):
    windows = [random_lines(size) for size in sizes]
    *found, end = shares.in_shares(windows, lambda: workers)
    assert (list(map(len, found)), end) == (counts, None)
    assert list(map(shares.joined, found)) == windows


@pytest.mark.parametrize("architecture", ["ssru", "t5", "gru-additive"], indirect=True)
def test_in_int8_a_share_gives_exactly_the_results_of_its_window(architecture):
    lines, options = random_lines(12, 1, 25), {"precision": "int8", "raw": True, "alignment": True}
    with load(architecture.folder, device="cpu", **options, **architecture.languages) as translator:
        (cut, _) = shares.in_shares([lines], lambda: 7)
        whole, *parts = translator.by_window([lines, *cut], translator.router.route())
    assert shares.joined(parts) == whole


def test_files_of_two_languages_go_through_english_as_in_a_local_run(registry, cluster, tmp_path):
    for seed, pair in enumerate([("fr", "en"), ("pl", "en"), ("en", "de")]):
        registry.add(*pair, write_marian(tmp_path / "models" / str(seed), seed=seed))
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "a").write_text("Nous prendrons le <b>bateau</b> demain matin.")
    (tmp_path / "in" / "b").write_text("Jutro rano przepłyniemy łodzią na drugi brzeg.")
    cluster.add_worker()
    for name, options in [("there", ["--cluster", cluster.address]), ("here", [])]:
        arguments = "in", "--to", "de", "-o", name, "--device", "cpu", *options
        assert succeeds("translate", *arguments, cwd=tmp_path).stderr.count("through English") == 2
        shutil.rmtree(tmp_path / name / ".sampan")
    assert contents(tmp_path / "there") == contents(tmp_path / "here")
    assert len(set(contents(tmp_path / "there").values())) == 2


def test_data_sets_and_assets_come_out_as_in_a_local_run(checkpoint, cluster, tmp_path):
    (tmp_path / "in").mkdir()
    rows = [{"t": [line]} for line in random_lines(20, 1, 6)]
    (tmp_path / "in" / "a.css").write_text("a" * 5_000_000)
    (tmp_path / "in" / "b.json").write_text(json.dumps(rows))
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "in" / "c.parquet")
    cluster.add_worker()
    for name, options in [("here", []), ("there", ["--cluster", cluster.address])]:
        job = start_job(checkpoint, tmp_path / name, "--column", "t", "--device", "cpu", *options)
        assert ending(job)[0] == 0
        shutil.rmtree(tmp_path / name / "out" / ".sampan")
    assert contents(tmp_path / "there" / "out") == contents(tmp_path / "here" / "out")
    assert len(contents(tmp_path / "there" / "out")) == 3


def test_a_bad_text_stops_only_its_file_and_a_reversed_glossary_the_job(cluster, tmp_path):
    (tmp_path / "in").mkdir()
    for name, text in {"a": "你好。", "b": "poison", "c": "谢谢。"}.items():
        (tmp_path / "in" / name).write_text(text)
    (tmp_path / "terms.csv").write_text("en,zh\ncat,猫\n")
    cluster.add_worker("--preload", BAD_TEXT)
    arguments = "translate", "-m", "zh-en-tiny", "in", "-o", "out", "--cluster", cluster.address
    reversed_glossary = refusal(*arguments, "--glossary", "terms.csv", cwd=tmp_path)
    assert "makes it en to zh, and this is zh to en" in reversed_glossary
    stopped = refusal(*arguments, "--protect", "你好", cwd=tmp_path)
    assert stopped == "sampan: in/b: Memory ran out. Lower --beam-size."
    assert (tmp_path / "out" / "a").read_text() == "你好。\n"
    assert sorted(path.name for path in (tmp_path / "out").glob("[!.]*")) == ["a", "c"]


def test_a_job_that_loses_its_workers_and_then_its_scheduler_resumes(checkpoint, local, cluster):
    folder, options = local.with_name("lost"), ["--cluster", cluster.address, "--device", "cpu"]
    assert "has had no worker for 3 s" in ending(start_job(checkpoint, folder, *options))[1]
    for message in ("has had no worker", "Lost the cluster"):
        worker = cluster.add_worker("--preload", SPY)
        job = start_job(checkpoint, folder, *options)
        until(lambda: windows_of(worker) > 6)  # noqa: B023
        (worker if "worker" in message else cluster.scheduler).kill()
        status, last_line = ending(job)
        assert (status, message in last_line) == (1, True), last_line
        assert "out" not in contents(folder)
    assert ending(start_job(checkpoint, folder, "--device", "cpu"))[0] == 0
    assert contents(folder) == contents(local)


def test_a_frozen_scheduler_ends_the_job_and_refuses_the_next(checkpoint, local, cluster):
    folder, options = local.with_name("frozen"), ["--cluster", cluster.address, "--device", "cpu"]
    worker = cluster.add_worker("--preload", SPY)
    job = start_job(checkpoint, folder, *options)
    until(lambda: windows_of(worker) > 6)
    cluster.scheduler.send_signal(signal.SIGSTOP)
    assert "Lost the cluster" in ending(job)[1]
    assert "Cannot reach" in ending(start_job(checkpoint, folder, *options))[1]


def test_a_frozen_scheduler_is_lost_whatever_is_asked_of_it(cluster):
    cluster.add_worker()
    with dask.config.set({"distributed.comm.timeouts.connect": "2s"}):
        connection = Connection(cluster.address)
    task = connection.submit(abs, -1, priority=0)
    until(lambda: connection.is_done(task))
    cluster.scheduler.send_signal(signal.SIGSTOP)
    with closing(connection):
        with pytest.raises(ClusterError, match="Lost the cluster"):
            connection.result(task)
        with pytest.raises(ClusterError, match="Lost the cluster"):
            connection.install(remote.BundlePlugin([], {}), "bundle")


def test_a_killed_client_leaves_no_bundle_on_the_workers(checkpoint, local, cluster):
    worker = cluster.add_worker("--preload", SPY)
    job = start_job(checkpoint, local.with_name("killed"), "--cluster", cluster.address)
    until(lambda: windows_of(worker) > 1)
    assert list(cluster.folder.rglob("weights.bin"))
    job.kill()
    job.communicate()
    until(lambda: not list(cluster.folder.rglob("weights.bin")))


@pytest.mark.parametrize("fault", ["cannot import Sampan", "has Sampan 0.0.1"])
def test_a_worker_with_the_wrong_sampan_is_named(checkpoint, local, cluster, tmp_path, fault):
    (tmp_path / "site" / "sampan-0.0.1.dist-info").mkdir(parents=True)
    (tmp_path / "site" / "sampan-0.0.1.dist-info" / "METADATA").write_text("Version: 0.0.1\n")
    folder, options = local.with_name(fault), ["--cluster", cluster.address]
    sound = cluster.add_worker("--preload", SPY)
    job = start_job(checkpoint, folder, *options)
    until(lambda: windows_of(sound))
    sound.send_signal(signal.SIGSTOP)
    if "0.0.1" in fault:
        cluster.add_worker(PYTHONPATH=str(tmp_path / "site"))
    else:
        cluster.add_worker("--preload", NO_SAMPAN)
    sound.send_signal(signal.SIGCONT)
    assert fault in ending(job)[1]  # when it joins late
    assert fault in ending(start_job(checkpoint, folder, *options))[1]  # and when it is there


def test_an_unreachable_scheduler(checkpoint):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        message = refusal("translate", "-m", checkpoint, "--cluster", address, env=IMPATIENT)
    assert f"Cannot reach a Dask scheduler at {address}" in message


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_dasks_tls_settings_are_honoured(checkpoint, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test"]
    subprocess.run([*request, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = {"DASK_DISTRIBUTED__COMM__TLS__CA_FILE": str(certificate)}
    for role in ("SCHEDULER", "WORKER", "CLIENT"):
        tls[f"DASK_DISTRIBUTED__COMM__TLS__{role}__CERT"] = str(certificate)
        tls[f"DASK_DISTRIBUTED__COMM__TLS__{role}__KEY"] = str(key)
    with Cluster(tmp_path, "--protocol", "tls", **tls) as cluster:
        cluster.add_worker()
        arguments = "translate", "-m", checkpoint, "--cluster", cluster.address
        assert succeeds(*arguments, stdin="abc\n", env=os.environ | tls).stdout.strip()
        assert "TLS" in refusal(*arguments, stdin="abc\n", env=IMPATIENT)


@pytest.mark.parametrize(
    ("answers", "expected"),
    [
        ([(0,), (0, 1)], ("fp16", 32768)),
        ([(0,), ()], ("int8", 4096)),
    ],
)
def test_a_job_has_one_precision_and_one_batch_size(answers, expected):
    settled = connection_to(answers, platform.python_version()).settle(Options())
    assert (settled.precision, settled.batch_tokens) == expected


def test_another_python_is_refused_before_any_code_is_sent():
    with pytest.raises(ClusterError, match=r"runs Python 2\.7"):
        connection_to(None, "2.7.1").settle(Options())


def test_a_folder_job_ends_with_its_cluster(tmp_path):
    def lost(text):
        raise ClusterError("Lost the cluster")

    (tmp_path / "in").mkdir()
    for name in ("a.txt", "b.txt"):
        (tmp_path / "in" / name).write_text("Text")
    summary = run_job(Job(inputs=[tmp_path / "in"], output=tmp_path / "out"), lambda: stub(lost))
    assert list(map(str, summary.errors)) == ["Lost the cluster"]


def connection_to(answers, python):
    connection = object.__new__(Connection)
    connection.address, connection.version, connection.threads = "there", "1", lambda: 1
    connection.client = SimpleNamespace(
        get_versions=lambda: {"scheduler": {"host": {"python": python}}, "workers": {}},
        run=lambda *_: dict(enumerate(answers)),
    )
    return connection
