"""The models that a translator has opened."""

from threading import Lock

from sampan.infer.engine.scheduler import CLOSED
from sampan.infer.errors import SampanError
from sampan.infer.forks import delaying_forks
from sampan.infer.loadable import Loadable, OpenModel
from sampan.infer.options import SettledOptions


class OpenModels:
    """Opens each model once, on the thread that first needs it. Translators may share one."""

    def __init__(self, options: SettledOptions, models_at_once: int) -> None:
        """Each model gets a share of a GPU's memory, for `models_at_once` to work together."""
        self._options, self._models_at_once = options, models_at_once
        self._opened: dict[Loadable, OpenModel] = {}
        self._locks: dict[Loadable, Lock] = {}
        self._is_closed = False

    def open(self, model: Loadable) -> OpenModel:
        """The model, open. Calls that need other models do not wait while it loads."""
        if opened := self._opened.get(model):
            return opened
        # Loading takes locks in onnxruntime, which a forked child must not inherit.
        with delaying_forks(), self._locks.setdefault(model, Lock()):
            if self._is_closed:
                raise SampanError(CLOSED)
            if model not in self._opened:
                self._opened[model] = model.open(self._options, self._models_at_once)
            return self._opened[model]

    def release(self, model: Loadable) -> None:
        """Close a model that no call is using. It opens again when it is next needed."""
        if opened := self._opened.pop(model, None):
            opened.scheduler.close()

    def close(self) -> None:
        """Wait for the loads and batches that are running, close every model, and open no more."""
        self._is_closed = True
        for model, lock in list(self._locks.items()):
            with delaying_forks(), lock:
                opened = self._opened.get(model)
            if opened:
                opened.scheduler.close()
