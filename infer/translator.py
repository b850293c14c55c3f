"""The public way to run a bundle."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from sampan.infer import bundle
from sampan.infer.engine.devices import CPU, choose_batch_tokens, choose_device, choose_threads
from sampan.infer.engine.replicas import Replicas
from sampan.infer.options import Options
from sampan.infer.pipeline import Pipeline
from sampan.infer.text.codec import Codec


class Translator(Pipeline):
    """Translates with the bundle in a folder. Keywords are the fields of `Options`."""

    def __init__(self, folder: str | PathLike[str], **options: Any) -> None:
        # Here, so that training and exporting need not load onnxruntime.
        from sampan.infer.engine.runtime import OnnxBackend

        settings, folder = Options(**options), Path(folder)
        self.manifest = manifest = bundle.verify(folder, settings.precision)
        self.device = device = choose_device(settings.device, manifest.precision)
        codec = Codec(manifest.text, folder, settings)

        weight_bytes = (folder / bundle.WEIGHTS).stat().st_size
        settings = replace(
            settings,
            threads=(threads := choose_threads(settings.threads, device)),
            batch_tokens=choose_batch_tokens(settings.batch_tokens, device, weight_bytes),
        )
        workers, threads_each = (1, threads) if settings.latency and device == CPU else (threads, 1)
        copies = [OnnxBackend(folder, manifest, gpu, threads_each) for gpu in device.gpus or [None]]
        self.provider = copies[0].decoder.provider
        super().__init__(Replicas(copies) if copies[1:] else copies[0], codec, settings, workers)
