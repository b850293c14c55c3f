"""The options that several commands share."""

import inspect
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, TypeVar

from typer import Option
from typer.core import TyperCommand

from sampan.infer import Options, SampanError

T = TypeVar("T")

MODEL_HELP = "zh-en-tiny, a Hugging Face id, or the folder of a checkpoint, bundle or hub model."
_PRECISION_HELP = "int8, fp16 or fp32. auto is int8 on the CPU and fp16 on CUDA."

Model = Annotated[str, Option("--model", "-m", help=MODEL_HELP)]
Precisions = Annotated[
    list[str] | None, Option("--precision", help=f"{_PRECISION_HELP} Repeat it to compare.")
]
Encoding = Annotated[str, Option(help="The encoding of input without a byte order mark.")]
GlossaryFile = Annotated[
    Path | None, Option(help="A CSV or TSV file of terms and the translations they must get.")
]
Source = Annotated[
    str | None, Option("--from", metavar="LANG", help="The source language, such as zh or ja.")
]
Target = Annotated[
    str | None, Option("--to", metavar="LANG", help="The target language, such as en or zh-Hant.")
]

_NEVER_DROPPED = {
    "model": "sampan evaluate and sampan bench compare several.",
    "precision": "sampan evaluate and sampan bench compare several.",
    "input_file": "Join the files into one.",
    "reference": "sampan evaluate takes several.",
}

_TRANSLATOR_OPTIONS = {
    "source": Source,
    "target": Target,
    "beam_size": Annotated[int, Option(help="Hypotheses kept for a sentence; 1 is greedy.")],
    "length_penalty": Annotated[float, Option(help="Higher values favour longer output.")],
    "n_best": Annotated[
        int | None, Option(metavar="N", help="Give N candidates with scores. Implies --no-prune.")
    ],
    "prune": Annotated[bool, Option(help="Drop hypotheses that are far behind the best.")],
    "raw": Annotated[
        bool,
        Option(
            "--raw",
            help="No sentence splitting, protected text, retries or deduplication.",
        ),
    ],
    "ascii_punctuation": Annotated[
        bool, Option("--ascii-punctuation", help="Give the model ASCII for full-width punctuation.")
    ],
    "device": Annotated[
        str, Option(help="cpu, cuda, cuda:1 or cuda:0,1. auto takes an NVIDIA GPU if there is one.")
    ],
    "precision": Annotated[str, Option(help=_PRECISION_HELP)],
    "threads": Annotated[int | None, Option(help="Default: one for each core, or two a GPU.")],
    "latency": Annotated[
        bool, Option("--latency", help="Put all threads on one batch: best for single sentences.")
    ],
    "batch_tokens": Annotated[
        int | None,
        Option(help="Source tokens in a batch, with padding. Default: up to 4096 on the CPU."),
    ],
    "self_check": Annotated[
        bool, Option(help="On a GPU, first check that it gives the scores that the CPU gave.")
    ],
}


class Command(TyperCommand):
    """A command that refuses a second model, precision or file where it would use only the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        *_, given = self.make_parser(ctx).parse_args(list(args))
        for option in given:
            if option.name in _NEVER_DROPPED and not option.multiple and given.count(option) > 1:
                raise SampanError(
                    f"{option.opts[0]} is given more than once, and sampan {self.name} takes one. "
                    + _NEVER_DROPPED[option.name]
                )
        return super().parse_args(ctx, args)


def with_translator_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer the fields of `Options` in place of the command's `**options`.

    A command may declare one of them itself.
    """
    defaults = {field.name: field.default for field in fields(Options)}
    *own, _ = inspect.signature(command).parameters.values()
    shared = [
        inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=defaults[name], annotation=annotation
        )
        for name, annotation in _TRANSLATOR_OPTIONS.items()
        if name not in {parameter.name for parameter in own}
    ]
    command.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
    return command


def numbers(text: str | None, kind: Callable[[str], T]) -> list[T]:
    """The distinct values of a list such as 1,2,4."""
    try:
        return list(dict.fromkeys(map(kind, text.split(",")))) if text else []
    except ValueError:
        raise SampanError(f"Cannot read '{text}'. Give numbers with commas, as in 1,2,4.") from None
