"""The command's and the server's words for the settings that the library's messages name."""

from sampan.infer.errors import in_python

# Any other setting's option is its name, with hyphens.
_OPTIONS = {
    "source": "--from",
    "target": "--to",
    "model": "-m",
    "input": "-i",
    "output": "-o",
    "overrides": "--set",
    "list_of_languages": "sampan info MODEL",
}


def on_command_line(setting: str, value: str) -> str:
    """The wording of a setting as an option."""
    option = _OPTIONS.get(setting) or f"--{setting.replace('_', '-')}"
    if value == "False":
        return f"--no-{option.removeprefix('--')}"
    return option if value in ("", "True") else f"{option} {value}"


def in_request(setting: str, value: str) -> str:
    """The wording of a setting for the server's clients, who can change only a few."""
    if setting == "list_of_languages":
        return "/languages"
    if setting in ("source", "target", "format"):
        return in_python(setting, value)
    if setting == "n_best":
        return "the alternatives parameter"
    return f"the server's {on_command_line(setting, value)}"
