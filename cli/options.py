"""The options that several commands share."""

import inspect
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Annotated, TypeVar

from typer import Option

from sampan.infer import Options, SampanError

T = TypeVar("T")

MODEL_HELP = "zh-en-tiny, a Hugging Face id, or the folder of a checkpoint, bundle or hub model."

Model = Annotated[str, Option("--model", "-m", help=MODEL_HELP)]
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
    "precision": Annotated[
        str, Option(help="int8, fp16 or fp32. auto is int8 on the CPU and fp16 on CUDA.")
    ],
    "threads": Annotated[int | None, Option(help="Default: one for each core, or two a GPU.")],
    "latency": Annotated[
        bool, Option("--latency", help="Put all threads on one batch: best for single sentences.")
    ],
    "batch_tokens": Annotated[
        int | None,
        Option(help="Source tokens in a batch, with padding. Default: 1024, and more on a GPU."),
    ],
    "self_check": Annotated[
        bool, Option(help="On a GPU, first check that it gives the scores that the CPU gave.")
    ],
}


def with_translator_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer the fields of `Options` in place of the command's `**options`."""
    defaults = {field.name: field.default for field in fields(Options)}
    *own, _ = inspect.signature(command).parameters.values()
    shared = [
        inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=defaults[name], annotation=annotation
        )
        for name, annotation in _TRANSLATOR_OPTIONS.items()
    ]
    command.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
    return command


def numbers(text: str | None, kind: Callable[[str], T]) -> list[T]:
    """The distinct values of a list such as 1,2,4."""
    try:
        return list(dict.fromkeys(map(kind, text.split(",")))) if text else []
    except ValueError:
        raise SampanError(f"Cannot read '{text}'. Give numbers with commas, as in 1,2,4.") from None
