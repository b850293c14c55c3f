"""The models that a translator has opened."""

import os
from concurrent.futures import Future
from threading import Lock, Thread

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
        self._loads: dict[tuple[Loadable, int], Future[OpenModel]] = {}
        self._is_closed = False

    @property
    def opened(self) -> dict[Loadable, OpenModel]:
        """Those that are open now."""
        return self._opened.copy()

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

    def opening(self, model: Loadable) -> Future[OpenModel]:
        """Like `open`, on a thread of its own, so that a download holds up no pool of them.

        Those who ask meanwhile share the load. If it fails, the next to ask tries again.
        """
        future: Future[OpenModel] = Future()
        future.set_running_or_notify_cancel()  # so that no one caller can cancel it
        if opened := self._opened.get(model):
            future.set_result(opened)
            return future
        key = model, os.getpid()  # a forked child lacks the thread

        def load() -> None:
            try:
                opened = self.open(model)
            except BaseException as error:
                self._loads.pop(key).set_exception(error)
            else:
                self._loads.pop(key).set_result(opened)

        if (shared := self._loads.setdefault(key, future)) is future:
            Thread(target=load, name="sampan-load", daemon=True).start()
        return shared

    def remove(self, model: Loadable) -> OpenModel:
        """Hand over an open model, for the caller to close. It opens anew when next needed."""
        return self._opened.pop(model)

    def close(self) -> None:
        """Wait for the loads and batches that are running, close every model, and open no more."""
        self._is_closed = True
        for model, lock in list(self._locks.items()):
            with delaying_forks(), lock:
                opened = self._opened.get(model)
            if opened:
                opened.scheduler.close()
