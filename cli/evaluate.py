"""`sampan evaluate`."""

import itertools
import logging
from pathlib import Path
from typing import Annotated, Any

from msgspec import json

from sampan.cli.options import (
    MODELS_HELP,
    Encoding,
    Precisions,
    file_option,
    model_option,
    numbers,
    topic,
    with_translator_options,
)
from sampan.infer import Options, SampanError, SearchOptions
from sampan.infer.errors import needs_extra

log = logging.getLogger(__name__)

score_option = topic("Scoring")


@with_translator_options
def evaluate(
    input_file: Annotated[
        Path, file_option("--input", "-i", metavar="FILE", help="The source lines.")
    ],
    references: Annotated[
        list[Path],
        file_option(
            "--reference", "-r", metavar="FILE", help="Their correct translations; repeatable."
        ),
    ],
    models: Annotated[
        list[str] | None, model_option("--model", "-m", metavar="MODEL", help=MODELS_HELP)
    ] = None,
    hypotheses: Annotated[
        list[Path] | None,
        file_option(metavar="FILE", help="A finished translation to score; repeatable."),
    ] = None,
    lowercase: Annotated[
        bool, score_option("--lowercase", help="Ignore case when scoring.")
    ] = False,
    samples: Annotated[
        int, score_option(min=0, metavar="N", help="Sentences to show side by side.")
    ] = 3,
    sweep_beams: Annotated[
        str | None,
        score_option(metavar="LIST", help="Also score and time these beams, as in 1,2,4,8."),
    ] = None,
    sweep_penalties: Annotated[
        str | None,
        score_option(metavar="LIST", help="Also these length penalties, as in 0.6,1,1.4."),
    ] = None,
    as_json: Annotated[bool, file_option("--json", help="Print JSON in place of tables.")] = False,
    plots: Annotated[
        Path | None, file_option(metavar="DIR", help="Draw length.png, and sweep.png for a sweep.")
    ] = None,
    encoding: Encoding = "utf-8",
    precision: Precisions = None,
    **options: Any,
) -> None:
    """Score models or translated files with BLEU and chrF.

    Each one is compared with the first model, or with the first file if there is no model.
    It needs the evaluate extra: pip install '.[evaluate]'
    """
    with needs_extra("evaluate", "Evaluating"):
        from sampan.bench import evaluation
    from sampan.train.corpus import read_parallel

    models, hypotheses = models or [], hypotheses or []
    names = [*models, *map(str, hypotheses)]
    if not names or len(set(names)) < len(names):
        raise SampanError("Give a model with -m or a file with --hypotheses, each of them once.")
    precisions = [Options(precision=each).precision for each in dict.fromkeys(precision or [])]
    sweep = _sweep_settings(sweep_beams, sweep_penalties, Options(**options))
    if sweep and not models:
        raise SampanError("A sweep needs a model: give one with -m.")
    sources, *files = read_parallel([input_file, *references, *hypotheses], encoding)
    for path, lines in zip([input_file, *references], [sources, *files], strict=False):
        if not "".join(lines).strip():
            raise SampanError(f"{path} is empty. Give a file with one sentence on each line.")
    if plots:
        plots.mkdir(parents=True, exist_ok=True)

    translated = dict(zip(map(str, hypotheses), files[len(references) :], strict=True))
    result = evaluation.evaluate(
        sources,
        files[: len(references)],
        models,
        translated,
        options,
        precisions=precisions,
        lowercase=lowercase,
        samples=samples,
        sweep_settings=sweep,
    )
    print(json.format(json.encode(result)).decode() if as_json else evaluation.as_text(result))
    if plots:
        evaluation.draw(result, plots)
        log.info(f"The pictures are in {plots}.")


def _sweep_settings(
    beams: str | None, penalties: str | None, options: Options
) -> list[SearchOptions]:
    if not (beams or penalties):
        return []
    pairs = itertools.product(
        numbers(beams, int) or [options.beam_size],
        numbers(penalties, float) or [options.length_penalty],
    )
    # Raw, so that a repeated line does not count as speed.
    return [
        SearchOptions(beam_size=beam, length_penalty=penalty, prune=options.prune, raw=True)
        for beam, penalty in pairs
    ]
