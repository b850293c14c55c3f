"""The `serve` command."""

import logging
import os
import signal
import socket
import sys
from functools import partial
from ipaddress import ip_address
from typing import Annotated, Any

from sampan.cli.options import (
    GlossaryFile,
    RouteModels,
    model_option,
    topic,
    with_translator_options,
)
from sampan.cli.targets import parse_targets
from sampan.infer import SampanError
from sampan.infer.errors import needs_extra
from sampan.infer.formats.glossary import read_glossary
from sampan.infer.options import AUTO

log = logging.getLogger(__name__)

server_option = topic("Server")


@partial(with_translator_options, without=["n_best"])  # each request asks for its alternatives
def serve(
    models: RouteModels = None,
    source: Annotated[
        list[str] | None,
        model_option(
            "--from",
            metavar="LANGS",
            help="The only sources to serve, as in zh,ja. They load at the start.",
        ),
    ] = None,
    target: Annotated[
        list[str] | None,
        model_option(
            "--to",
            metavar="LANGS",
            help="The only targets to serve, as in en,de. They load at the start.",
        ),
    ] = None,
    host: Annotated[
        str,
        server_option(
            metavar="ADDRESS",
            help="The address to listen on. Any but loopback needs SAMPAN_API_KEY.",
        ),
    ] = "127.0.0.1",
    port: Annotated[
        int, server_option(min=0, max=65535, metavar="N", help="0 takes any free port.")
    ] = 5000,
    model_memory: Annotated[
        int,
        server_option(
            min=1, metavar="MB", help="Past this size of loaded models, close the least used."
        ),
    ] = 2000,
    access_log: Annotated[
        bool,
        server_option("--access-log", help="Log a line for each request, with no text and no key."),
    ] = False,
    glossary: GlossaryFile = None,
    **options: Any,
) -> None:
    """Translate over HTTP, with LibreTranslate's API.

    It needs the serve extra: pip install '.[serve]'
    """
    with needs_extra("serve", "sampan serve"):
        from sampan.cli.server.api import Api, Settings
        from sampan.cli.server.connections import http_server
    from sampan.models import load

    key = os.environ.get("SAMPAN_API_KEY", "").strip()
    sources = [code for code in parse_targets(source or [], "--from") if code != AUTO]
    targets = parse_targets(target or [])
    settings = Settings(key, sources, targets, model_memory * 10**6, access_log)
    # One language is the translator's own, for a model that states none and for the glossary.
    options["source"] = sources[0] if len(sources) == 1 else None
    options["target"] = targets[0] if len(targets) == 1 else None
    options["glossary"] = glossary and read_glossary(glossary)
    with _listen(host, port, bool(key)) as listener, load(models or None, **options) as translator:
        server = http_server(Api(translator, settings).application)
        _silence_libraries()
        signal.signal(signal.SIGTERM, server.handle_exit)  # so that an orderly end has status 0
        address, port, *_ = listener.getsockname()
        log.info(
            f"Listening on http://{f'[{address}]' if ':' in address else address}:{port}, on "
            f"{translator.device} in {translator.precision}, "
            f"threads: {translator.options.threads}."
        )
        server.run([listener])


def _silence_libraries() -> None:
    """Keep standard error for our own messages, since those of libraries may quote a request."""
    logging.root.addHandler(logging.NullHandler())
    # A panic in Rust is written straight to descriptor 2.
    sys.stderr = os.fdopen(os.dup(2), "w", 1, sys.stderr.encoding, "backslashreplace")
    for handler in logging.getLogger("sampan").handlers:
        if isinstance(handler, logging.StreamHandler):
            handler.setStream(sys.stderr)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


def _listen(host: str, port: int, has_key: bool) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if not (has_key or ip_address(address[0]).is_loopback):
            raise SampanError(
                f"Other machines can reach {host}, so it needs a key: set SAMPAN_API_KEY."
            )
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        raise SampanError(
            f"Cannot listen on {host}, port {port}: {error}. Check --host and --port."
        ) from error
    # An answer's head and body are two writes, and the second would wait for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
