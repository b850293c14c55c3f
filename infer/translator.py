"""The public way to run a bundle."""

from os import PathLike
from pathlib import Path
from typing import Any

from sampan.infer.engine import bundle
from sampan.infer.engine.devices import choose_device, choose_workers
from sampan.infer.errors import SampanError
from sampan.infer.options import Options
from sampan.infer.pipeline import Pipeline
from sampan.infer.text.codec import Codec


class Translator(Pipeline):
    """Translates with the bundle in a folder. Keywords are the fields of `Options`."""

    def __init__(self, folder: str | PathLike[str], **options: Any) -> None:
        # Here, so that training and exporting need not load onnxruntime.
        from sampan.infer.engine.runtime import OnnxBackend

        settings, folder = Options(**options), Path(folder)
        self.manifest = manifest = bundle.verify(folder)
        if settings.precision not in ("auto", manifest.precision):
            raise SampanError(
                f"The bundle {folder} is {manifest.precision}. For {settings.precision}, run: "
                f"sampan export MODEL -o DIR --precision {settings.precision}"
            )
        self.device = choose_device(settings.device, manifest.precision)
        codec = Codec(manifest.text, folder, settings)
        workers = choose_workers(settings.threads, self.device)
        super().__init__(OnnxBackend(folder, manifest, self.device), codec, settings, workers)
