"""Every command's help is grouped by topic, and shows no Python type."""

import re
from importlib.metadata import version

import pytest
from typer.testing import CliRunner

from sampan.cli.main import app

COMMANDS = [command.callback.__name__ for command in app.registered_commands]


def help_of(*command):
    return CliRunner().invoke(app, [*command, "--help"]).output


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_has_a_topic_and_a_name_for_its_value(command):
    topics, ungrouped = help_of(command).split("\nHelp:\n")
    assert not re.findall(r"<\w.*", topics)
    assert re.findall(r"--[\w-]+", ungrouped) == ["--help"]


def test_the_server_offers_no_option_that_it_would_refuse():
    assert "--n-best" not in help_of("serve")


def test_the_version_is_that_of_the_package():
    assert CliRunner().invoke(app, ["--version"]).output == f"sampan {version('sampan')}\n"


@pytest.mark.parametrize("command", COMMANDS)
def test_a_help_that_offers_the_tiny_model_says_what_it_is(command):
    text = " ".join(help_of(command).split())
    assert "demonstration" in text or "zh-en-tiny" not in text or command == "train"


def test_the_list_of_commands_cuts_no_summary_short():
    assert "..." not in help_of().split("Commands:")[1]


@pytest.mark.parametrize("command", ["attention", "bench", "evaluate", "serve", "train"])
def test_a_command_that_needs_an_extra_names_it(command):
    extra = "evaluate" if command == "attention" else command
    assert f"pip install '.[{extra}]'" in " ".join(help_of(command).split())
