"""Facts about a model or about this installation, worded for people."""

from importlib.metadata import version
from pathlib import Path
from typing import get_args

from sampan.infer import bundle
from sampan.infer.engine import cuda
from sampan.infer.engine.devices import usable_cores
from sampan.infer.engine.driver import driver, has_gpu
from sampan.infer.options import Precision
from sampan.infer.text.tokens.spec import TextSpec
from sampan.infer.writing.languages import ANY, Language
from sampan.models import firefox
from sampan.models.cache import ModelSource, bundle_path, cache_root, cached_bundle
from sampan.models.inventory import folder_size
from sampan.models.names import find


def installation_facts() -> dict[str, str]:
    """What `sampan info` shows of this installation, by label."""
    nvidia, problem = driver(), cuda.obstacle()
    if not (has_gpu() and cuda.has_extra()):
        choice = "cpu, in int8"
    else:
        choice = "stops, since a GPU is here but unusable" if problem else "cuda:0, in fp16"
    return {
        "Sampan": version("sampan"),
        "onnxruntime": ", ".join(map(" ".join, cuda.wheels().items())) or "not from a wheel",
        "CPU cores": str(usable_cores()),
        "NVIDIA driver": f"for CUDA {nvidia.major}" if nvidia.major else "none",
        **{
            f"cuda:{number}": f"{gpu.name}, {gpu.memory / 2**30:.0f} GiB"
            for number, gpu in enumerate(nvidia.gpus)
        },
        "CUDA": f"unusable: {problem}" if problem else "ready",
        "--device auto": choice,
        "Cache": str(cache_root()),
    }


def model_facts(name: str) -> dict[str, str]:
    """What `sampan info MODEL` shows, by label. Only CTranslate2's weights are downloaded."""
    if firefox.is_firefox(name):
        return _firefox_facts(name)
    source = find(name)
    if isinstance(source, Path):
        bundles = [source]
    else:
        bundles = _bundles(source)
        if not bundles:
            model = source.read()
            facts = _facts(source.origin, model.architecture, model.network.parameters, model.text)
            return facts | {
                "Precision": "int8 on the CPU, fp16 on CUDA",
                "Bundle": f"not exported yet; it will be in {bundle_path(source, 'int8')}",
            }

    return _bundle_facts(bundles)


def _firefox_facts(name: str) -> dict[str, str]:
    """Of all the pairs, or of one. Until that is exported, the registry's listing has to do."""
    releases = firefox.releases(name)
    if len(releases) == 1 and (
        bundles := _bundles(firefox.model_source(*releases[0].direction, name))
    ):
        return _bundle_facts(bundles)
    sources, targets = zip(*(release.direction for release in releases), strict=True)
    sizes = [f"{size / 1e6:,.0f}" for size in sorted(each.files.model.size for each in releases)]
    downloaded = [release.pair for release in releases if release.folder.is_dir()]
    return {
        "Model": f"{name}, with {len(releases)} directions" if len(releases) > 1 else name,
        "Architecture": ", ".join(sorted({release.architecture for release in releases})),
        "From": " ".join(sorted(set(sources))),
        "To": " ".join(sorted(set(targets))),
        "Size": f"{' to '.join(dict.fromkeys([sizes[0], sizes[-1]]))} MB for a direction",
        "Licence": firefox.LICENCE,
        "Registry": firefox.registry_url(),
        "Downloaded": " ".join(downloaded) or "nothing yet",
    }


def _bundles(source: ModelSource) -> list[Path]:
    paths = (cached_bundle(source, precision) for precision in get_args(Precision))
    return [path for path in paths if path]


def _bundle_facts(bundles: list[Path]) -> dict[str, str]:
    manifests = [bundle.read_manifest(path) for path in bundles]
    first = manifests[0]
    facts = _facts(first.origin, first.architecture, first.parameters, first.text)
    facts["Precision"] = ", ".join(manifest.precision for manifest in manifests)
    for path, manifest in zip(bundles, manifests, strict=True):
        facts[f"Bundle, {manifest.precision}"] = f"{path} ({folder_size(path) / 1e6:,.0f} MB)"
    return facts


def _facts(
    origin: bundle.Origin, architecture: str, parameters: int, text: TextSpec
) -> dict[str, str]:
    licence = origin.licence or "not stated"
    return {
        "Model": f"{origin.name}@{origin.revision}" if origin.revision else origin.name,
        "Architecture": architecture,
        "From": _codes(text.source_languages),
        "To": _codes(text.target_languages),
        "Size": f"{parameters / 1e6:,.1f} million parameters",
        "Longest input": f"{text.max_source_length} tokens; a longer line is translated in pieces",
        "Licence": f"{licence} (non-commercial use only)" if "-nc" in licence else licence,
    }


def _codes(languages: list[Language]) -> str:
    codes = " ".join(dict.fromkeys(language.code for language in languages))
    return "a group of languages, or not stated: see the model's card" if codes == ANY else codes
