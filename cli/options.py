"""The options that several commands share, and the layout of their help."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Annotated, Any, TypeVar

from typer import Option
from typer.core import TyperCommand

from sampan.infer import Options, SampanError
from sampan.infer.writing.languages import language_code

T = TypeVar("T")


def topic(heading: str) -> Callable[..., Any]:
    """A maker of options that the help lists under this heading."""
    return partial(Option, rich_help_panel=heading)


model_option, file_option = topic("Model"), topic("Input and output")
text_option, search_option, device_option = topic("Text"), topic("Search"), topic("Hardware")
language_option = partial(model_option, metavar="LANG", parser=language_code)

MODEL_HELP = (
    "firefox, a Hugging Face id, a model's file or folder, or zh-en-tiny, which is only a "
    "demonstration."
)
MODELS_HELP = f"{MODEL_HELP} Repeat it to compare models."
_PRECISION_HELP = "int8, fp16 or fp32. auto is int8 on the CPU and fp16 on CUDA."

RouteModels = Annotated[
    list[str] | None,
    model_option(
        "--model",
        "-m",
        metavar="MODEL",
        help=f"{MODEL_HELP} Default: firefox. If repeated, a direction goes to the first model "
        "that has it, or else through English.",
    ),
]
Precisions = Annotated[
    list[str] | None,
    device_option("--precision", metavar="TYPE", help=f"{_PRECISION_HELP} Repeat it to compare."),
]
Encoding = Annotated[
    str, file_option(metavar="NAME", help="The encoding of input that has no byte order mark.")
]
GlossaryFile = Annotated[
    Path | None,
    text_option(metavar="FILE", help="A CSV or TSV file of terms and their fixed translations."),
]
Source = Annotated[
    str | None,
    language_option("--from", help="The source language, such as zh or Japanese."),
]
SourceOrAuto = Annotated[
    str | None,
    language_option(
        "--from", help="The source language, such as zh or Japanese. auto detects each text's."
    ),
]
Target = Annotated[
    str | None,
    language_option("--to", help="The target language, such as en, zh-Hant or German."),
]

_NEVER_DROPPED = {
    "model": "sampan evaluate and sampan bench compare several.",
    "precision": "sampan evaluate and sampan bench compare several.",
    "source": "Leave out one.",
    "target": "sampan translate takes several.",
    "glossary": "Join the files into one.",
    "input_file": "Join the files into one.",
    "reference": "sampan evaluate takes several.",
}

_TRANSLATOR_OPTIONS = {
    "source": Source,
    "target": Target,
    "raw": Annotated[
        bool,
        text_option(
            "--raw",
            help="Give each line to the model as it is: no sentence splitting, protected "
            "text, retries or deduplication.",
        ),
    ],
    "language_check": Annotated[
        bool,
        text_option(
            help="Copy and flag a text that is clearly not in the source language, and stop a "
            "file that is mostly so."
        ),
    ],
    "protect": Annotated[
        list[str] | None,
        text_option(
            metavar="REGEX", help="Copy what matches this, untranslated. It may be repeated."
        ),
    ],
    "ascii_punctuation": Annotated[
        bool,
        text_option("--ascii-punctuation", help="Replace full-width punctuation with ASCII first."),
    ],
    "beam_size": Annotated[
        int, search_option(metavar="N", help="Hypotheses kept for each sentence; 1 is greedy.")
    ],
    "length_penalty": Annotated[
        float, search_option(metavar="NUMBER", help="Higher values favour longer output.")
    ],
    "n_best": Annotated[
        int | None,
        search_option(metavar="N", help="Give N candidates with scores, without pruning."),
    ],
    "prune": Annotated[
        bool, search_option(help="Save time by dropping hypotheses that are far behind the best.")
    ],
    "device": Annotated[
        str,
        device_option(
            metavar="NAME",
            help="cpu, cuda, cuda:1 or cuda:0,1. auto takes an NVIDIA GPU if there is one.",
        ),
    ],
    "precision": Annotated[str, device_option(metavar="TYPE", help=_PRECISION_HELP)],
    "threads": Annotated[
        int | None,
        device_option(
            metavar="N", help="Workers. Default: one for each core, or two for each GPU."
        ),
    ],
    "latency": Annotated[
        bool,
        device_option("--latency", help="Put all threads on one batch: best for single sentences."),
    ],
    "batch_tokens": Annotated[
        int | None,
        device_option(
            metavar="N",
            help="The most source tokens in a batch, with padding. Default: 4096 on the CPU, "
            "and 32768 on a GPU.",
        ),
    ],
    "self_check": Annotated[
        bool, device_option(help="Before using a GPU, check that it gives the CPU's scores.")
    ],
}


class Command(TyperCommand):
    """A command whose help is grouped by topic.

    It refuses a second model, language, precision or file where it would use only the last.
    """

    def format_options(self, ctx: Any, formatter: Any) -> None:
        # typer groups options only in its boxed style, which would also box every usage error.
        topics = defaultdict(list)
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                if parameter.param_type_name == "argument":
                    topics["Arguments"].append((parameter.metavar, record[1]))
                else:
                    topics[getattr(parameter, "rich_help_panel", None) or "Help"].append(record)
        for heading, records in topics.items():
            with formatter.section(heading):
                formatter.write_dl(records)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        *_, given = self.make_parser(ctx).parse_args(list(args))
        for option in given:
            if option.name in _NEVER_DROPPED and not option.multiple and given.count(option) > 1:
                raise SampanError(
                    f"{option.opts[0]} is given more than once, and sampan {self.name} takes one. "
                    + _NEVER_DROPPED[option.name]
                )
        return super().parse_args(ctx, args)


def with_translator_options(
    command: Callable[..., None], without: Collection[str] = ()
) -> Callable[..., None]:
    """Show typer the fields of `Options` in place of the command's `**options`.

    A command may declare one of them itself, or do `without` it.
    """
    defaults = {field.name: field.default for field in fields(Options)}
    *declared, _ = inspect.signature(command).parameters.values()
    shared = [
        inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=defaults[name], annotation=annotation
        )
        for name, annotation in _TRANSLATOR_OPTIONS.items()
        if name not in {*without, *(parameter.name for parameter in declared)}
    ]
    command.__signature__ = inspect.Signature([*declared, *shared])  # type: ignore[attr-defined]
    return command


def numbers(text: str | None, kind: Callable[[str], T]) -> list[T]:
    """The distinct values of a list such as 1,2,4."""
    try:
        return list(dict.fromkeys(map(kind, text.split(",")))) if text else []
    except ValueError:
        raise SampanError(f"Cannot read '{text}'. Give numbers with commas, as in 1,2,4.") from None
