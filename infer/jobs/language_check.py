"""The language check of a file: one that is mostly in another language stops before any output."""

from collections.abc import Iterator, Sequence

from sampan.infer.errors import Message, SampanError
from sampan.infer.formats.record import FormatOptions
from sampan.infer.jobs.input import Chunk
from sampan.infer.routes import Route
from sampan.infer.text.detection import common_language
from sampan.infer.text.language_check import LanguageCheck
from sampan.infer.text.marked import Text
from sampan.infer.writing.languages import language_name, plain_code
from sampan.infer.writing.scripts import has_letters

_MOST_HELD_CHARACTERS, _MOST_HELD_LINES = 4_000_000, 100_000  # which bound the memory


def in_source_language(chunks: Iterator[Chunk | None], route: Route) -> Iterator[Chunk | None]:
    """A file's chunks, unless it is in another language.

    They are held back for as long as it seems so, since a mixed file may begin in the other one.
    A pause releases them: whoever writes to the pipe is waiting for an answer.
    """
    held: list[Chunk | None] = []
    texts: list[Text] = []
    for chunk in chunks:
        held.append(chunk)
        if chunk is None:
            break
        texts += (text for text in chunk.texts if has_letters(str(text)))
        if not (foreign := LanguageCheck(route.source.code).foreign_sample(texts)):
            break
        end = chunk.end
        if chunk.is_last or end.characters > _MOST_HELD_CHARACTERS or end.lines > _MOST_HELD_LINES:
            raise SampanError(_explain(chunk.file.options, foreign, route))
    texts.clear()
    while held:
        yield held.pop(0)
    yield from chunks


def _explain(options: FormatOptions, foreign: Sequence[str], route: Route) -> str:
    source = plain_code(route.source.code)
    found = plain_code(common_language(foreign) or source)
    problem = f"{options.name} is mostly not in {language_name(source)}"
    if found != source:
        problem += f": it seems to be in {language_name(found)}"
    if found == plain_code(route.target.code):
        cause = "Is it translated already, or is the direction reversed?"
    elif options.encoding != "utf-8":
        cause = f"Is its encoding really {options.encoding}?"
    else:
        cause = "Is this the right model for it?"
    suspects = Message(
        "{model}, {source} and {column}" if options.columns else "{model} and {source}"
    )
    return Message(
        "{}. {} Check {}, or add {language_check:False} to go on as it is.",
        problem,
        cause,
        suspects,
    )
