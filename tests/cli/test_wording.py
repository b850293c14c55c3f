"""The library names settings, and each kind of caller words them."""

import ast
import pickle
import re
from pathlib import Path
from string import Formatter

import pytest
import typer

from sampan.cli.main import app
from sampan.cli.wording import in_request, on_command_line
from sampan.infer import Options, SampanError
from sampan.infer.errors import Message, worded
from tests.support.command import succeeds

ROOT = Path(__file__).parents[2]
LIBRARY = sorted(
    path for name in ("infer", "models", "export", "train") for path in (ROOT / name).rglob("*.py")
)
OPTIONS = {
    name
    for command in typer.main.get_command(app).commands.values()
    for parameter in command.params
    for name in (*parameter.opts, *parameter.secondary_opts)
    if name.startswith("-")
}
MAKES_A_MESSAGE = re.compile(r"Message|\w+Error\.format")
NO_MESSAGES = {
    "infer/jobs/outputs/settings.py",  # the keys that journals store
    "models/facts.py",  # the labels of sampan info
}


def strings_of(path):
    """The string constants of a module, but for its docstrings."""
    nodes = list(ast.walk(ast.parse(path.read_text())))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    constants = (
        node for node in nodes if isinstance(node, ast.Constant) and node not in docstrings
    )
    return [node.value for node in constants if isinstance(node.value, str)]


def templates_of(path):
    """Each template that a module makes a message of, and how many values it is given."""
    nodes = list(ast.walk(ast.parse(path.read_text())))

    def constants(node):
        if isinstance(node, ast.IfExp):
            return [*constants(node.body), *constants(node.orelse)]
        if isinstance(node, ast.Name):  # the latest value of a variable
            earlier = [
                other
                for other in nodes
                if isinstance(other, ast.Assign)
                and ast.unparse(other.targets[0]) == node.id
                and other.lineno < node.lineno
            ]
            return constants(max(earlier, key=lambda other: other.lineno).value)
        assert isinstance(node, ast.Constant), f"a value's braces would count: {ast.unparse(node)}"
        return [node.value]

    for node in nodes:
        if isinstance(node, ast.Call) and MAKES_A_MESSAGE.fullmatch(ast.unparse(node.func)):
            yield from ((template, len(node.args) - 1) for template in constants(node.args[0]))


def test_no_string_in_the_library_spells_an_option():
    spelt = [
        (str(name), text)
        for path in LIBRARY
        if (name := path.relative_to(ROOT).as_posix()) not in NO_MESSAGES
        for text in strings_of(path)
        if OPTIONS.intersection(re.findall(r"(?<![^\s(])-[-\w]+", text)) and " " in text
    ]
    assert spelt == []


def test_every_message_has_its_values_and_names_only_real_options():
    templates = [
        found for path in LIBRARY if path.name != "errors.py" for found in templates_of(path)
    ]
    assert len(templates) > 50
    for template, values in templates:
        fields = [(name, value) for _, name, value, _ in Formatter().parse(template)]
        assert sum(name == "" or value == "{}" for name, value in fields) == values, template
        for name, value in fields:
            if name and name != "list_of_languages":
                assert on_command_line(name, value).split()[0] in OPTIONS, template


def test_each_caller_has_its_own_words():
    with pytest.raises(SampanError) as raised:
        Options(n_best=9)
    error = pickle.loads(pickle.dumps(SampanError.format("{}: {}", "{a}.txt", raised.value)))
    assert "{a}.txt: The value of the n_best parameter must" in str(error)
    assert "{a}.txt: The value of --n-best must" in worded(error, on_command_line)
    assert "of the alternatives parameter must" in worded(error, in_request)

    message = Message("Use {device:cpu}, {precision:{}} or {self_check:False}.", "fp32")
    assert message == "Use device='cpu', precision='fp32' or self_check=False."
    assert (
        worded(message, on_command_line) == "Use --device cpu, --precision fp32 or --no-self-check."
    )
    assert worded(message, in_request).startswith("Use the server's --device cpu, ")


def test_the_commands_report_names_options(bundle, tmp_path):
    (tmp_path / "a.txt").write_bytes(b"abc\n\xff\n")
    succeeds(
        "translate",
        "-m",
        bundle,
        "a.txt",
        "-o",
        "b",
        "--on-error",
        "keep",
        "--report",
        "r",
        cwd=tmp_path,
    )
    assert "--encoding gb18030" in (tmp_path / "r").read_text()
