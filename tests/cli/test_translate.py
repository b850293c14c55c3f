import json
import os
import resource
import select
import signal
import subprocess
from dataclasses import fields
from inspect import signature

import pytest

from sampan.cli.translate import translate
from sampan.infer import Options, Translator
from sampan.infer.window import WINDOW_LINES
from tests.support.checkpoints import random_lines
from tests.support.command import command, refusal, sampan, succeeds


@pytest.fixture
def source(tmp_path):
    (tmp_path / "in.txt").write_bytes(b"abc\r\n\r\n \nde\rf\nghi")
    return tmp_path / "in.txt"


def test_every_option_of_the_library_is_an_option_of_the_command():
    names = {field.name for field in fields(Options)} - {"alignment"}  # which no format holds
    assert names <= signature(translate).parameters.keys()


def test_one_line_out_for_each_line_in(bundle, source, tmp_path):
    options = ["--beam-size", 2, "--no-prune", "--raw"]
    result = succeeds("translate", "-m", bundle, "-i", source, "-o", tmp_path / "out", *options)
    expected = Translator(bundle, beam_size=2, prune=False).translate(
        ["abc", "de\rf", "ghi"], raw=True
    )
    assert (tmp_path / "out").read_text() == "{}\n\n \n{}\n{}\n".format(*(r.text for r in expected))
    assert result.stdout == ""
    assert "Translated 5 lines" in result.stderr


def test_a_run_that_skips_every_file_claims_no_translation(bundle, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "a.md").write_text("abc\n")
    arguments = "translate", "-m", bundle, "in", "-o", "out"
    succeeds(*arguments, cwd=tmp_path)
    told = succeeds(*arguments, cwd=tmp_path).stderr
    assert "Skipped 1 file, finished earlier." in told
    assert "Translated" not in told


def test_an_output_that_ends_in_a_slash_is_a_folder(bundle, source):
    succeeds("translate", "-m", bundle, "-i", source, "-o", "new/", cwd=source.parent)
    assert (source.parent / "new" / source.name).is_file()


def test_a_line_in_pieces_is_reported(bundle):
    result = succeeds("translate", "-m", bundle, "-o", os.devnull, stdin="a\n" + "abc" * 30)
    assert "in pieces: 1 text, first at line 2" in result.stderr


def test_the_summary_names_what_it_counts(bundle, tmp_path):
    record = json.dumps({"m": ["abc" * 30, "def" * 30]})
    (tmp_path / "a.jsonl").write_text(f"{record}\nbroken\n")
    (tmp_path / "b.json").write_text(f"[{record}, {record}, {record}]")
    arguments = "-i", tmp_path, "-o", tmp_path / "out", "--column", "m", "--on-error", "keep"
    told = succeeds("translate", "-m", bundle, *arguments).stderr
    assert "Translated 2 lines and 3 records;" in told
    assert "in pieces: 8 texts," in told
    assert "copied through: 1 record," in told


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-i", "absent.txt"], "Cannot read absent.txt"),
        (["in.txt", "out.txt"], "There is no out.txt to translate. Name the output with -o"),
        (["-i", "."], "need a folder to go to"),
        (["-i", ".", "-o", "."], "output is the input folder"),
        (["-i", "in.txt", "--column", "a"], "--column is for"),
        (["--format", "pdf"], "Unknown format"),
        (["-i", "in.txt", "--report", "in.txt"], "would overwrite an input"),
        (["-i", "in.txt", "-o", "out", "--report", "out"], "would overwrite"),
        (["-i", "in.txt", "--report", "gbk.txt"], "is not a report"),
        (["-o", "absent/out.txt"], "Cannot write absent/out.txt"),
        (["-m", "nothing"], "Unknown model 'nothing'. Give firefox, zh-en-tiny"),
        (["-m", "~nobody-here/model"], "Unknown model"),
        (["-m", "nothing", "--encoding", "morse"], "Unknown encoding"),
        (["-m", "."], "not a model's folder"),
        (["--beam-size", "0"], "beam size must be from 1"),
        (["-i", "in.txt", "-o", "in.txt"], "output is the input"),
        (["-i", "in.txt", "-o", "link"], "output is the input"),
        (["-i", "gbk.txt", "-o", "in.txt"], "line 1: not valid utf-8"),
        (["-i", "in.txt", "-o", "/dev/full"], "No space left"),
    ],
)
def test_a_mistake_gets_a_short_message_and_destroys_nothing(bundle, source, arguments, message):
    (source.parent / "link").symlink_to(source)
    (source.parent / "gbk.txt").write_bytes("你好，世界".encode("gbk"))
    before = {path: path.read_bytes() for path in source.parent.iterdir()}
    model = [] if "-m" in arguments else ["-m", bundle]
    assert message in refusal("translate", *model, *arguments, cwd=source.parent)
    assert {path: path.read_bytes() for path in source.parent.iterdir()} == before


def test_training_without_torch_names_the_extra(source, tmp_path):
    arguments = ["zh-en-tiny", "--train", source, "-o", tmp_path / "model"]
    assert "pip install '.[train]'" in refusal("train", *arguments, without=["torch"])


def test_an_output_that_does_not_fit_stops_alone(bundle, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "a").write_text("\n" * 3000)
    (tmp_path / "in" / "b").write_text("\n")

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    arguments = ["translate", "-m", bundle, "-i", "in", "-o", "out"]
    assert refusal(*arguments, cwd=tmp_path, preexec_fn=limit) == "sampan: out/a: File too large."
    assert (tmp_path / "out" / "b").read_text() == "\n"


def test_no_terminal_escape_from_a_file_or_its_name_is_printed(bundle, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "a.csv").write_text("\x1b]0;title\x07,\x9b2J\n")
    (tmp_path / "in" / "\x1b[2J.txt").write_text("abc" * 30)
    for source in ("in", "in/a.csv"):
        arguments = ["-m", bundle, "-i", source, "-o", "out", "--column", "t"]
        messages = sampan("translate", *arguments, cwd=tmp_path).stderr
        assert r"It has: \x1b]0;title\x07, \x9b2J." in messages
        assert messages.replace("\n", "").isprintable()


@pytest.mark.parametrize("arguments", [["translate", "-i", "in.txt", "-m"], ["info"]])
def test_a_closed_standard_output_is_named(bundle, source, arguments):
    closed = {"preexec_fn": lambda: os.close(1), "cwd": source.parent}
    assert "Standard output is closed" in refusal(*arguments, bundle, **closed)


def without_a_reader():
    reading, writing = os.pipe()
    os.close(reading)
    os.dup2(writing, 2)


@pytest.mark.parametrize("spoil", [lambda: os.closerange(0, 3), without_a_reader])
def test_a_job_needs_no_standard_streams(bundle, source, tmp_path, spoil):
    succeeds("translate", "-m", bundle, "-i", source, "-o", tmp_path / "out", preexec_fn=spoil)
    assert (tmp_path / "out").read_bytes().count(b"\n") == 5


def test_a_closed_pipe_ends_quietly(bundle, source):
    source.write_text("\n".join(random_lines(5) * 4 * WINDOW_LINES))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command("translate", "-m", bundle, "-i", source), **pipes) as process:
        assert process.stdout.readline()
        process.stdout.close()
        assert [line.split()[0] for line in process.stderr] == ["Running"]


@pytest.mark.parametrize(
    ("options", "exchange"),
    [
        ([], [("7", "7"), ("谢谢。", "Thank"), ("", "")]),
        (["--format", "csv", "--column", "a"], [("a,b", "a,a_en,b"), ("谢谢。,1", "Thank")]),
    ],
)
def test_a_program_that_writes_a_line_and_waits_gets_its_answer(options, exchange):
    arguments = command("translate", "-m", "zh-en-tiny", "--device", "cpu", *options)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen(arguments, **pipes) as process:
        try:
            for line, answer in exchange:
                print(line, file=process.stdin, flush=True)
                assert select.select([process.stdout], [], [], 120)[0]
                assert answer in process.stdout.readline()
            process.terminate()  # while its reader waits
            assert process.wait(120) == 128 + signal.SIGTERM
        finally:
            process.kill()


def test_a_terminal_gets_each_line_translated_before_the_next_is_typed():
    keyboard, terminal = os.openpty()
    arguments = command("translate", "-m", "zh-en-tiny", "--device", "cpu", without=["jieba"])
    with subprocess.Popen(arguments, stdin=terminal, stdout=subprocess.PIPE, text=True) as process:
        try:
            for typed, word in [("谢谢。", "Thank"), ("我爱你。", "love")]:
                os.write(keyboard, f"{typed}\n".encode())
                assert select.select([process.stdout], [], [], 120)[0]
                assert word in process.stdout.readline()
            os.write(keyboard, b"\x04")
            assert process.wait(120) == 0
        finally:
            process.kill()
            os.close(keyboard)
            os.close(terminal)
