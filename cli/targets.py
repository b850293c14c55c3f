"""The targets of `sampan translate`: a job for each, or one job whose table gains them all."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from sampan.infer import SampanError
from sampan.infer.formats.glossary import read_glossary
from sampan.infer.glossary import Glossary
from sampan.infer.jobs.description import Job
from sampan.infer.jobs.input import input_size
from sampan.infer.writing.languages import language_code, language_tag

_LANGUAGE = "{lang}"


class TargetJob(NamedTuple):
    """A job, and what its translator is opened with."""

    job: Job
    target: str | None
    glossary: Glossary | None

    @property
    def settings(self) -> dict[str, Any]:
        """The last two, as a translator's options."""
        return {"target": self.target, "glossary": self.glossary}


def parse_targets(given: Sequence[str], option: str = "--to") -> list[str]:
    """The codes of the distinct languages in some lists such as de,French."""
    names = [name.strip() for listed in given for name in _split(listed)]
    if not all(names):
        raise SampanError(f"{option} has an empty name. Give a list such as de,fr, without spaces.")
    codes: dict[str, str] = {}
    for code in map(language_code, names):
        codes.setdefault(language_tag(code), code)
    return list(codes.values())


def jobs_for(job: Job, targets: Sequence[str], glossary: Path | None) -> list[TargetJob]:
    """The jobs that serve the targets, with each one's code in place of {lang} in their paths."""
    if not targets:
        if any(map(_has_language, (job.output, job.report, glossary))):
            raise SampanError(f"{_LANGUAGE} stands for each language of --to. Name them.")
        return [TargetJob(job, None, read_glossary(glossary) if glossary else None)]

    is_one_table = len(targets) > 1 and not _has_language(job.output)
    if is_one_table:
        _check_one_table(job)
    elif len(targets) > 1:
        _check_separate_outputs(job)
    glossaries = _glossaries(glossary, targets)
    if is_one_table:
        first, *others = targets
        job = replace(job, other_targets={target: glossaries[target] for target in others})
        return [TargetJob(job, first, glossaries[first])]
    return [TargetJob(_for_target(job, target), target, glossaries[target]) for target in targets]


def _split(listed: str) -> list[str]:
    """A name such as "Chinese, Traditional" is one language."""
    return [listed] if language_code(listed) != listed else listed.split(",")


def _check_one_table(job: Job) -> None:
    if job.replace or not job.columns:
        raise SampanError(
            f"Each target needs an output of its own. Put {_LANGUAGE} in -o, as in "
            f"-o 'out/{_LANGUAGE}/'."
        )
    if _has_language(job.report):
        raise SampanError(f"One output has one report. Take {_LANGUAGE} out of --report.")


def _check_separate_outputs(job: Job) -> None:
    if job.report and not _has_language(job.report):
        raise SampanError(f"Each target has a report of its own. Put {_LANGUAGE} in --report.")
    if not job.inputs or None in map(input_size, job.inputs):
        raise SampanError("The input is read again for each target, so it must be a named file.")


def _glossaries(path: Path | None, targets: Sequence[str]) -> dict[str, Glossary | None]:
    """Each target's glossary. One that only keeps terms as they are can serve them all."""
    if not path:
        return dict.fromkeys(targets)
    read = cache(read_glossary)
    if len(targets) > 1 and not _has_language(path) and read(path).translates:
        raise SampanError(
            f"The translations of {path} are in one language, and there are several targets. "
            f"Give each its own file, as in --glossary 'terms.{_LANGUAGE}.csv'."
        )
    return {target: read(_filled(path, target)) for target in targets}


def _for_target(job: Job, target: str) -> Job:
    """The job with its paths filled in. A folder that is named for the target is made."""
    for path in filter(None, (job.output, job.report)):
        if _has_language(path.parent):
            _filled(path.parent, target).mkdir(parents=True, exist_ok=True)
    output, report = (path and _filled(path, target) for path in (job.output, job.report))
    return replace(job, output=output, report=report)


def _has_language(path: Path | None) -> bool:
    return _LANGUAGE in str(path)


def _filled(path: Path, target: str) -> Path:
    return Path(str(path).replace(_LANGUAGE, target))
