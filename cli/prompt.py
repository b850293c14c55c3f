"""The prompt that `translate` shows on a terminal."""

import logging
import sys
from contextlib import suppress

from sampan.infer import Translator

log = logging.getLogger(__name__)


def prompt(translator: Translator) -> None:
    """Translate each line as it is typed, until the input ends."""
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
            log.warning(f"That line is not valid {sys.stdin.encoding}. Check the locale.")
            continue
        (result,) = translator.translate([line])
        ranked = [f"{score:.3f}\t{text}" for text, score in result.candidates]
        print(*ranked or [result.text], sep="\n", flush=True)
        for flag in result.flags:
            log.warning(f"{flag.meaning}.")
