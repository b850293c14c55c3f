"""onnxruntime's profile of one batch: where each node ran, and for how long."""

import json
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from sampan.infer import Options, SearchOptions
from sampan.infer.bundle import verify
from sampan.infer.engine.runtime import OnnxBackend
from sampan.infer.engine.search import beam_search
from sampan.infer.engine.session import SessionSettings
from sampan.infer.text.tokens.codec import Codec


class NodeRun(NamedTuple):
    """One run of one node."""

    graph: str
    node: str
    operator: str
    provider: str
    seconds: float


def profile(folder: Path, gpu: int | None, lines: Sequence[str], options: Options) -> list[NodeRun]:
    """Search the lines as one unpruned batch, after a search that warms up."""
    manifest = verify(folder)
    codec = Codec(manifest.text, folder, options)
    sources = [segment for line in lines for segment in codec.encode(line)]
    caps = [manifest.text.output_cap(len(source)) for source in sources]
    search = SearchOptions(beam_size=options.beam_size, prune=False)
    with tempfile.TemporaryDirectory() as scratch:
        backend = OnnxBackend(folder, manifest.graphs, SessionSettings(gpu, profile=Path(scratch)))
        for _ in range(2):
            beam_search(backend, sources, caps, codec.framing, search)
        sessions = {
            "encoder": backend.encoder,
            "step": backend.decoder,
            "compaction": backend.compactor,
        }
        files = {graph: Path(session.inner.end_profiling()) for graph, session in sessions.items()}
        return [run for graph, path in files.items() for run in _later_half(graph, path)]


def _later_half(graph: str, path: Path) -> list[NodeRun]:
    events = [event for event in json.loads(path.read_bytes()) if event["cat"] == "Node"]
    return [
        NodeRun(graph, e["name"], e["args"]["op_name"], e["args"]["provider"], e["dur"] / 1e6)
        for e in events[len(events) // 2 :]
    ]
