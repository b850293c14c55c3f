"""A translator whose windows are Dask tasks. Reading, order, writing and resuming stay here."""

import pickle
import secrets
from collections import deque
from collections.abc import Generator, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from distributed import Future

from sampan.infer import bundle
from sampan.infer.cluster import remote, shares
from sampan.infer.cluster.connection import Connection
from sampan.infer.errors import SampanError
from sampan.infer.glossary import Glossary
from sampan.infer.loadable import Loadable, ModelGroup
from sampan.infer.options import AUTO, SettledOptions
from sampan.infer.results import Pair, Translation
from sampan.infer.routes import Route, Router
from sampan.infer.text.marked import Text

_WINDOWS_PER_THREAD = 2  # one runs, and one waits
_MOST_BUNDLE_BYTES = 4 * 10**9  # one value in a message of Dask's

_Tasks = list[Future[Any]]  # of one window: one for each of its shares


class ClusterTranslator:
    """A translator that sends each window to a Dask worker, and deals the last ones among them."""

    def __init__(
        self,
        connection: Connection,
        models: Sequence[Loadable | ModelGroup],
        options: SettledOptions,
    ) -> None:
        self.router = Router(models, options.source, options.target)
        self.options, self.connection = options, connection
        self._plugins: dict[Route, str] = {}

    def for_target(self, target: str, glossary: Glossary | None) -> "ClusterTranslator":
        """A translator into another language. It shares this one's connection, and ends with it."""
        options = replace(self.options, target=target, glossary=glossary)
        return ClusterTranslator(self.connection, self.router.models, options)

    def prepare(self, route: Route) -> list[bundle.Version]:
        """Send the bundles of a route to the workers, and return the version of each."""
        self.router.announce(route)
        here = replace(self.options, device="cpu")  # this machine needs no GPU
        models = dict.fromkeys(leg.model for leg in route.legs)
        bundles = {model: model.with_bundle(here, self._read_bundle) for model in models}
        settings = vars(self.options) | {
            "source": route.source.code,
            "target": route.target.code,
            "language_check": self.options.language_check and self.options.source != AUTO,
            "glossary": dict(self.options.glossary or {}),  # no class of ours
        }
        del settings["threads"]  # each worker has as many as Dask gives it
        plugin = remote.BundlePlugin([files for _, files in bundles.values()], settings)
        self._plugins[route] = f"sampan-{secrets.token_hex(8)}"
        self.connection.install(plugin, self._plugins[route])
        return [bundles[leg.model][0] for leg in route.legs]

    def by_window(
        self, windows: Iterable[Sequence[Text | Pair] | None], route: Route
    ) -> Generator[list[Translation], None, None]:
        """Yield each window's results. At None, a pause in the input, yield all that is owed."""
        pending: deque[_Tasks] = deque()
        for number, window in enumerate(shares.in_shares(windows, self._sharing_workers)):
            if window is not None:
                pending.append([self.submit(share, route, priority=-number) for share in window])
            while pending and (self._is_full(pending) or window is None):
                yield from self._first_if_done(pending)

    def submit(self, lines: Sequence[Text | Pair], route: Route, priority: int) -> Future[Any]:
        """Start the task of a window, or of a share of one."""
        # As bytes, since Dask searches a list of strings for the keys of other tasks.
        arguments = self.connection.version, self._plugins[route], pickle.dumps(list(lines))
        return self.connection.submit(remote.translate_window, *arguments, priority=priority)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.connection.close()

    def _read_bundle(self, folder: Path) -> tuple[bundle.Version, dict[str, bytes]]:
        manifest = bundle.verify(folder, self.options.precision)
        names = [bundle.MANIFEST, *manifest.checksums]
        if sum((folder / name).stat().st_size for name in names) > _MOST_BUNDLE_BYTES:
            raise SampanError("A cluster takes a model of 4 GB at most. Use a smaller precision.")
        return manifest.version, {name: (folder / name).read_bytes() for name in names}

    def _sharing_workers(self) -> int:
        """The workers that may share a window. Only in int8 does no line depend on its batch."""
        return self.connection.workers() if self.options.precision == "int8" else 1

    def _is_full(self, pending: deque[_Tasks]) -> bool:
        """Asked again and again, so that a worker that joins gets windows."""
        is_done = all(task.done() for task in pending[0])
        return is_done or len(pending) >= _WINDOWS_PER_THREAD * self.connection.threads()

    def _first_if_done(self, pending: deque[_Tasks]) -> list[list[Translation]]:
        if not all(map(self.connection.is_done, pending[0])):
            return []
        found = list(map(self.connection.result, pending[0]))
        for results in found:
            if isinstance(results, SampanError):  # which stops only the files of its texts
                raise results
        if None in found:
            return []
        pending.popleft()
        return [shares.joined(found)]
