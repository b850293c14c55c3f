"""LibreTranslate's API, as an ASGI application."""

import asyncio
import hmac
import logging
import os
import re
import traceback
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from sampan.cli.server.admission import Queue, client_of
from sampan.cli.server.descriptions import frontend_settings, openapi
from sampan.cli.server.directions import ServedDirections
from sampan.cli.server.model_pool import ModelPool
from sampan.cli.server.monitoring import Metrics, observed
from sampan.cli.server.parameters import Query, Texts, TooLarge, checked, parameters_of, read_body
from sampan.cli.server.translation import QueryTranslator, text_work
from sampan.cli.wording import in_request
from sampan.infer import SampanError, detect
from sampan.infer.errors import Message, worded
from sampan.infer.loadable import Loadable
from sampan.infer.options import AUTO
from sampan.infer.results import Detection
from sampan.infer.translator import BaseTranslator

log = logging.getLogger(__name__)

T = TypeVar("T")

_LOOPBACK_HOST = re.compile(r"(?i)(localhost|127(\.[0-9]{1,3}){3}|\[::1\])(:[0-9]+)?")
_WEB_ORIGIN = re.compile(r"(?i)https?:|null")  # unlike that of a browser's extension
_CLIENT_LEFT = 499  # nginx's status, which only the log and the metrics see
_BYTES_PER_CHARACTER = 40  # of a form, that are decoded in the time that one is prepared
_FIRST_TEXT = "1 a 一"  # which loads what any first request would

_Handler = Callable[[Request, dict[str, Any]], Awaitable[Response]]


class Settings(NamedTuple):
    """What the server's operator has chosen, beside the translator's options."""

    key: str = ""  # without one, it answers only this machine
    sources: Sequence[str] = ()
    targets: Sequence[str] = ()
    model_bytes: int = 1 << 62
    access_log: bool = False


class Api:
    """The application around a translator."""

    def __init__(self, translator: BaseTranslator, settings: Settings) -> None:
        self._key, self.queue = os.fsencode(settings.key), Queue(translator.options.threads)
        self._directions = ServedDirections(translator.router, settings.sources, settings.targets)
        self._metrics = Metrics(self.queue, translator.open_models)
        pool = ModelPool(translator.open_models, settings.model_bytes)
        self._translator = QueryTranslator(translator, self._directions, pool, self._metrics)
        self._start(translator, pool)

        languages = self._directions.listing()
        routes = [
            self._route("/translate", "POST", self._translate),
            self._route("/detect", "POST", self._detect),
            self._route("/metrics", "GET", self._show_metrics),
            self._constant("/languages", languages),
            self._constant("/frontend/settings", frontend_settings(languages, bool(self._key))),
            self._constant("/spec", openapi()),
            self._constant("/health", {"status": "ok"}),
        ]
        application = Starlette(routes=routes, exception_handlers={HTTPException: _refusal})
        application.router.redirect_slashes = False
        paths = {route.path for route in routes}
        self.application = observed(application, paths, self._metrics, settings.access_log)

    def _start(self, translator: BaseTranslator, pool: ModelPool) -> None:
        """Load the first models, and refuse a glossary that cannot serve."""
        detect(_FIRST_TEXT)
        routes = self._directions.first_routes()
        for route in routes or [self._directions.any_route()]:
            translator.require_glossary_for(route)
        loaded = set[Loadable]()
        for route in routes:
            if new := {leg.model for leg in route.legs} - loaded:
                loaded |= new
                pool.preload(route)
                codes = {"source": route.source.code, "target": route.target.code}
                translator.translate([_FIRST_TEXT], **codes)

    async def _translate(self, request: Request, parameters: dict[str, Any]) -> Response:
        query = checked(parameters, Query)
        with self.queue.place(client_of(request.scope), query.characters) as client:
            results = await _while_connected(request, self._translator.translate(query, client))

        each: dict[str, list[Any]] = {"translatedText": [result.text for result in results]}
        if query.alternatives:
            each["alternatives"] = [
                [candidate.text for candidate in result.candidates[1:]] for result in results
            ]
        if query.source == AUTO:  # a text with no letters has no language, but clients need one
            unknown = Detection(self._directions.target(query.target), 0)
            each["detectedLanguage"] = [self._shown(one.detected or unknown) for one in results]
        each["flags"] = [result.flags for result in results]
        if isinstance(query.q, list):
            return JSONResponse(each)
        return JSONResponse({name: values[0] for name, values in each.items()})

    async def _detect(self, request: Request, parameters: dict[str, Any]) -> Response:
        query = checked(parameters, Texts)
        with self.queue.place(client_of(request.scope), query.characters):
            work = text_work(query.characters, partial(detect, "\n".join(query.texts)))
            found = await _while_connected(request, work)
        return JSONResponse(list(map(self._shown, found)))

    async def _show_metrics(self, request: Request, parameters: dict[str, Any]) -> Response:
        return Response(generate_latest(self._metrics.registry), media_type=CONTENT_TYPE_LATEST)

    def _shown(self, detected: Detection) -> dict[str, Any]:
        language = self._directions.shown(detected.language)
        return {"confidence": round(100.0 * detected.confidence, 1), "language": language}

    def _constant(self, path: str, answer: Any) -> Route:
        """A route that takes no work and shows no usage. Clients ask for these without the key."""

        async def endpoint(request: Request) -> Response:
            if not self._key:
                _require_local(request)
            return JSONResponse(answer)

        return Route(path, endpoint, methods=["GET"])

    def _route(self, path: str, method: str, handle: _Handler) -> Route:
        """A route that needs the key, if there is one."""

        async def endpoint(request: Request) -> Response:
            try:
                if not self._key:
                    _require_local(request)
                chunks = request.stream()
                if (body := await read_body(request, chunks)) is None:
                    return TooLarge(chunks)
                size = len(body) // _BYTES_PER_CHARACTER
                parameters = await text_work(size, partial(parameters_of, request, body))
                self._require_key(request, parameters)
                return await handle(request, parameters)
            except ClientDisconnect:
                return Response(status_code=_CLIENT_LEFT)
            except HTTPException:
                raise
            except Exception as error:
                raise _logged(error) from None

        return Route(path, endpoint, methods=[method])

    def _require_key(self, request: Request, parameters: dict[str, Any]) -> None:
        """As `api_key`, or as the bearer token that Prometheus can send."""
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        given = [str(parameters.get("api_key", "")).encode()]
        if scheme.lower() == "bearer":
            given.append(token.encode("latin-1"))
        if self._key and not any(hmac.compare_digest(key, self._key) for key in given):
            raise HTTPException(403, "Invalid API key")


async def _refusal(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    return JSONResponse({"error": error.detail}, error.status_code, error.headers)


def _logged(error: Exception) -> HTTPException:
    """The answer to a failure. An error's message may quote the text, unless it is ours."""
    reason = error.message if isinstance(error, SampanError) else type(error).__name__
    frames = "".join(traceback.format_tb(error.__traceback__))
    log.error(Message("A request failed: {}\n{}", reason, frames.rstrip()))
    return HTTPException(500, f"Cannot translate text: {worded(reason, in_request)}")


def _require_local(request: Request) -> None:
    """Refuse a web page: it can post to loopback, and read too if its name is pointed there."""
    host, origin = request.headers.get("host", "localhost"), request.headers.get("origin", "")
    if not _LOOPBACK_HOST.fullmatch(host) or _WEB_ORIGIN.match(origin):
        raise HTTPException(
            403, "Without SAMPAN_API_KEY, this server answers only to localhost, and to no web page"
        )


async def _while_connected(request: Request, work: Awaitable[T]) -> T:
    """The work's result. It is cancelled if the client goes away."""

    async def disconnection() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass

    working, leaving = asyncio.ensure_future(work), asyncio.ensure_future(disconnection())
    try:
        await asyncio.wait([working, leaving], return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise ClientDisconnect
        return working.result()
    finally:
        working.cancel()
        leaving.cancel()
