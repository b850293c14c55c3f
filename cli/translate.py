"""`sampan translate`."""

import logging
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from sampan.cli.options import Encoding, Model, with_translator_options
from sampan.infer import Flag, Translator
from sampan.infer.files.job import translate_file

log = logging.getLogger(__name__)

_FLAG_MEANINGS = {
    Flag.SPLIT: "Too long for the model, so translated in pieces",
    Flag.CAPPED: "Stopped at the output cap",
    Flag.UNTRANSLATED: "Left untranslated, as the model wrote nothing",
}


@with_translator_options
def translate(
    model: Model,
    input_file: Annotated[
        Path | None, Option("--input", "-i", help="A text file. Default: standard input.")
    ] = None,
    output_file: Annotated[
        Path | None, Option("--output", "-o", help="Written as UTF-8. Default: standard output.")
    ] = None,
    encoding: Encoding = "utf-8",
    **options: Any,
) -> None:
    """Translate a text file, one line out for each line in; or, on a terminal, what you type."""
    from sampan.models import load

    def open_translator() -> Translator:
        translator = load(model, **options)
        precision = translator.manifest.precision
        log.info(f"Running on {translator.device} in {precision}, threads: {translator.workers}.")
        return translator

    source, target = (None if path == Path("-") else path for path in (input_file, output_file))
    if source is None and target is None and sys.stdin.isatty():
        with open_translator() as translator:
            _prompt(translator)
        return
    summary = translate_file(open_translator, source, target, encoding)
    log.info(f"Translated {_lines(summary.lines)} in {summary.seconds:.1f} s.")
    for flag, count in summary.flag_counts.items():
        first = summary.first_flagged[flag]
        log.warning(f"{_FLAG_MEANINGS[flag]}: {_lines(count)}, first at line {first}.")


def _prompt(translator: Translator) -> None:
    with suppress(ImportError):  # Windows edits lines without it
        import readline  # noqa: F401
    log.info("Type a line to translate it. Ctrl-D or Ctrl-C ends.")
    while True:
        try:
            line = input("> " if sys.stdout.isatty() else "")
            line.encode()  # bytes that the locale could not decode fail here
        except EOFError:
            log.info("")
            return
        except UnicodeError:
            log.warning(
                f"That line is not valid {sys.stdin.encoding}. Check the terminal's locale."
            )
            continue
        (result,) = translator.translate([line])
        print(result.text, flush=True)
        for flag in result.flags:
            log.warning(f"{_FLAG_MEANINGS[flag]}.")


def _lines(count: int) -> str:
    return "1 line" if count == 1 else f"{count:,} lines"
