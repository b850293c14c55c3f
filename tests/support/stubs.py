"""A translator whose model is any function from text to text. All else is the real thing."""

from contextlib import contextmanager
from pathlib import Path
from threading import Event
from types import SimpleNamespace

import numpy as np

from sampan.cli.wording import on_command_line
from sampan.infer import Options
from sampan.infer.bundle import Version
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


class CodePoints:
    unknown_id = ord(UNKNOWN)

    def open(self, read):
        return self

    def encode(self, text):
        return list(map(ord, text))

    def decode(self, ids):
        return "".join(map(chr, ids)).replace(UNKNOWN, "")


class Scripted:
    vocabulary_size = 2

    def __init__(self, model):
        self.model = model

    def release_memory(self):
        pass

    def encode(self, sources, beam_size):
        texts = (self.model("".join(map(chr, source[:-1]))) or " " for source in sources)
        scripts = [[*map(ord, text), END] for text in texts]

        def step(rows, k):
            ids = [[scripts[sentence][rows.position], END] for sentence in rows.sentences]
            return np.tile(np.float32([-0.1, BANNED]), (len(ids), 1)), np.array(ids)

        return SimpleNamespace(step=step)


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


def stub(model=str, source="en", target="de", digest="one", **options):
    return routed([stub_model(model, source, target, digest, **options)], **options)


def routed(models, **options):
    return BaseTranslator(models, settle(Options(**options), CPU))


def stub_model(model, source, target, digest="one", **options):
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
    scheduler = Scheduler([Scripted(model)], 1, settings.batch_tokens)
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
