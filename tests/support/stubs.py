"""A translator whose model is any function from text to text. All else is the real thing."""

import re
from contextlib import contextmanager
from pathlib import Path
from threading import Event
from types import SimpleNamespace

import numpy as np

from sampan.cli.wording import on_command_line
from sampan.infer import Options
from sampan.infer.bundle import Version
from sampan.infer.engine.backend import FULL_ATTENTION, Prediction
from sampan.infer.engine.devices import CPU, settle
from sampan.infer.engine.scheduler import Scheduler
from sampan.infer.engine.search import BANNED
from sampan.infer.errors import SampanError, worded
from sampan.infer.jobs.job import Job, run_job
from sampan.infer.loadable import OpenModel
from sampan.infer.text.tokens.codec import Codecs
from sampan.infer.text.tokens.spec import TextSpec
from sampan.infer.translator import BaseTranslator
from sampan.infer.writing.languages import Language

END = 0x110000
UNKNOWN = "𓀀"
WORD = re.compile(r"[\u3400-\u9fff]|[^\W\u3400-\u9fff]+")


class CodePoints:
    unknown_id = ord(UNKNOWN)

    def open(self, read):
        return self

    def encode(self, text):
        return list(map(ord, text))

    def decode(self, ids):
        return "".join(map(chr, ids)).replace(UNKNOWN, "")


class Scripted:
    """A back end that writes what `model` gives. With a lexicon it has attention too."""

    vocabulary_size = 2

    def __init__(self, model, lexicon=None):
        self.model, self.lexicon = model, lexicon

    def release_memory(self):
        pass

    def encode(self, sources, beam_size):
        read = ["".join(map(chr, source[:-1])) for source in sources]
        written = [self.model(text) or " " for text in read]
        scripts = [[*map(ord, text), END] for text in written]
        width = max(map(len, sources))

        def attention(rows, texts):
            if self.lexicon is None:
                return None
            weights = np.zeros((len(rows.tokens), width), np.uint8)
            for row, sentence in zip(weights, rows.sentences, strict=True):
                places = looks(read[sentence], texts[sentence], rows.position, self.lexicon)
                row[places] = FULL_ATTENTION // max(len(places), 1)
            return weights

        def step(rows, k):
            ids = [[scripts[sentence][rows.position], END] for sentence in rows.sentences]
            log_probs = np.tile(np.float32([-0.1, BANNED]), (len(ids), 1))
            return Prediction(log_probs, np.array(ids), attention(rows, written))

        def force(rows, tokens):
            """A token is likely if the model would have written it there."""
            own = [scripts[sentence][rows.position :][:1] for sentence in rows.sentences]
            is_own = [[token] == its for token, its in zip(tokens.tolist(), own, strict=True)]
            return Prediction(np.float32(np.where(is_own, -0.1, -5))[:, None], tokens[:, None])

        return SimpleNamespace(step=step, force=force)


def looks(source, target, position, lexicon):
    """The places in the source that a character of the target attends to.

    A word translates its own upper or lower case, or else the words that `lexicon` gives for it.
    """
    word = next((word for word in WORD.finditer(target) if word.end() > position), None)
    if word is None or word.start() > position:
        return []
    meanings = lexicon.get(word[0], word[0]).lower().split()
    earlier = WORD.findall(target[: word.start()]).count(word[0])
    places = []
    for meaning in meanings:
        found = [other for other in WORD.finditer(source) if other[0].lower() == meaning]
        places += range(*found[earlier % len(found)].span()) if found else []
    first, last = (len(places) * (position + n - word.start()) // len(word[0]) for n in (0, 1))
    return places[first : max(last, first + 1)]


class Gate:
    """A model that writes capitals, once it is opened."""

    def __init__(self):
        self.reached, self._is_open, self.seen = Event(), Event(), []
        self.open = self._is_open.set

    def __call__(self, text):
        self.seen.append(text)
        self.reached.set()
        assert self._is_open.wait(60)
        return text.upper()


def stub(model=str, source="en", target="de", digest="one", lexicon=None, **options):
    return routed([stub_model(model, source, target, digest, lexicon, **options)], **options)


def routed(models, **options):
    return BaseTranslator(models, settle(Options(**options), CPU))


def stub_model(model, source, target, digest="one", lexicon=None, **options):
    spec = TextSpec(
        source_languages=[Language(source)],
        target_languages=[Language(target)],
        source_tokenizer=CodePoints(),
        target_tokenizer=CodePoints(),
        source_end_id=END,
        start_id=END,
        end_id=END,
        banned_ids=[],
        max_source_length=200,
        length_ratio=20,
    )
    settings = settle(Options(**options), CPU)
    scheduler = Scheduler([Scripted(model, lexicon)], 1, settings.batch_tokens)
    opened = OpenModel(scheduler, Codecs(spec, Path(), settings), f"{source}-{target}")
    opened.version = Version(digest, "fp32")
    return opened


def translate(line, *arguments, **options):
    with stub(*arguments, **options) as translator:
        return translator.translate([line])[0]


@contextmanager
def as_the_command_says():
    """Word an error's settings as options."""
    try:
        yield
    except SampanError as error:
        raise type(error)(worded(error, on_command_line)) from error


def run(source, output, model=str.upper, options=None, **job):
    """Run a job, and raise the error of a file that stopped, as the command words it."""
    job = Job(inputs=[source], output=output, **job)
    with as_the_command_says():
        summary = run_job(job, lambda: stub(model, **options or {}))
        for error in summary.errors:
            raise error
    return summary
