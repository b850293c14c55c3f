"""LibreTranslate's API, as an ASGI application."""

import asyncio
import hmac
import logging
import os
import re
import traceback
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from itertools import islice
from typing import Annotated, Any, Literal
from urllib.parse import parse_qs

import msgspec
from python_multipart.multipart import Field, File, parse_form
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from sampan.cli.wording import in_request
from sampan.infer import Flag, SampanError, Translation
from sampan.infer.errors import Message, worded
from sampan.infer.formats.documents import document
from sampan.infer.formats.documents.html import parse_html
from sampan.infer.routes import Router
from sampan.infer.translator import BaseTranslator
from sampan.infer.writing.languages import (
    ANY,
    Language,
    choose_source,
    choose_target,
    language_name,
    language_tag,
)

log = logging.getLogger(__name__)

MAX_BODY_BYTES = 1 << 20
MAX_TEXTS = 1000
MAX_TAGS = 10_000
MAX_ALTERNATIVES = 10
MAX_QUEUED_REQUESTS = 256
MAX_QUEUED_CHARACTERS = 4_000_000
_TAG_CHARACTERS = 100  # what a parsed tag weighs in the queue

_ALIASES = {"zt": "zh-Hant", "pb": "pt-BR"}  # LibreTranslate's older codes
_LOOPBACK_HOST = re.compile(r"(?i)(localhost|127(\.[0-9]{1,3}){3}|\[::1\])(:[0-9]+)?")
_WEB_ORIGIN = re.compile(r"(?i)https?:|null")  # unlike that of a browser's extension

_Code = Annotated[str, msgspec.Meta(max_length=35)]
_Handler = Callable[[Request, bytes], Awaitable[Any]]


class _Query(msgspec.Struct):
    """The parameters of `/translate`."""

    q: str | list[str]
    source: _Code | None = None
    target: _Code | None = None
    format: Literal["text", "html"] = "text"
    alternatives: Annotated[int, msgspec.Meta(ge=0, le=MAX_ALTERNATIVES)] = 0

    @property
    def texts(self) -> list[str]:
        return [self.q] if isinstance(self.q, str) else self.q


class Api:
    """The application around a translator. Without a key, it answers only this machine."""

    def __init__(self, translator: BaseTranslator, key: str = "") -> None:
        self._translator, self._key = translator, os.fsencode(key)
        self._router = translator.router
        self._sources = self._router.sources()  # only those that --from and --to leave
        self._languages = _languages(self._router)
        self._queued_requests = self._queued_characters = 0
        # What a first call loads is loaded now, and a glossary that cannot serve is refused.
        source = self._sources[0]
        target = self._router.targets(source)[0]
        translator.translate(["1 a 一"], source=source, target=target)

        self.application = Starlette(
            routes=[
                self._route("/translate", "POST", self._translate),
                self._route("/languages", "GET", self._list_languages),
                self._route("/health", "GET", self._health),
            ],
            exception_handlers={HTTPException: _refusal},
        )
        self.application.router.redirect_slashes = False

    def _route(self, path: str, method: str, handle: _Handler) -> Route:
        async def endpoint(request: Request) -> Response:
            try:
                if not self._key:
                    _require_local(request)
                chunks = request.stream()
                if (body := await _read(request, chunks)) is None:
                    return _TooLarge(chunks)
                return JSONResponse(await handle(request, body))
            except ClientDisconnect:
                return Response(status_code=400)  # which nobody reads
            except HTTPException:
                raise
            except Exception as error:
                # An error's message may quote the text, unless it is ours.
                reason = error.message if isinstance(error, SampanError) else type(error).__name__
                frames = "".join(traceback.format_tb(error.__traceback__))
                log.error(Message("A request failed: {}\n{}", reason, frames.rstrip()))
                raise HTTPException(
                    500, f"Cannot translate text: {worded(reason, in_request)}"
                ) from None

        return Route(path, endpoint, methods=[method])

    async def _health(self, request: Request, body: bytes) -> Any:
        return {"status": "ok"}

    async def _list_languages(self, request: Request, body: bytes) -> Any:
        return self._languages

    async def _translate(self, request: Request, body: bytes) -> Any:
        query = self._query(_parameters(request, body))
        source, target = self._direction(query)
        with self._queued(query):
            work = self._html if query.format == "html" else self._text
            results = await _while_connected(request, work(query, source.code, target.code))

        each: dict[str, list[Any]] = {"translatedText": [result.text for result in results]}
        if query.alternatives:
            each["alternatives"] = [
                [candidate.text for candidate in result.candidates[1:]] for result in results
            ]
        if query.source == "auto":
            confidence = 0.0 if source.code == ANY else 100.0
            detected = {"confidence": confidence, "language": language_tag(source.code)}
            each["detectedLanguage"] = [detected] * len(results)
        each["flags"] = [result.flags for result in results]
        if isinstance(query.q, list):
            return each
        return {name: values[0] for name, values in each.items()}

    def _query(self, parameters: dict[str, Any]) -> _Query:
        given = str(parameters.get("api_key", "")).encode()
        if self._key and not hmac.compare_digest(given, self._key):
            raise HTTPException(403, "Invalid API key")
        if parameters.get("q") is None:
            raise HTTPException(400, "Invalid request: missing q parameter")
        stated = {name: value for name, value in parameters.items() if value or name == "q"}
        try:
            query = msgspec.convert(stated, _Query, strict=False)
        except msgspec.ValidationError as error:
            raise HTTPException(400, f"Invalid request: {error}") from None
        if len(query.texts) > MAX_TEXTS:
            raise HTTPException(413, f"Invalid request: q has over {MAX_TEXTS:,} texts")
        if query.format == "html" and self._translator.options.raw:
            raise HTTPException(400, "This server runs with --raw, which would lose HTML's markup")
        return query

    def _direction(self, query: _Query) -> tuple[Language, Language]:
        codes = None if query.source == "auto" else query.source, query.target
        source, target = (code and _ALIASES.get(code, code) for code in codes)
        options = self._translator.options
        try:
            if options.source is not None:
                choose_source([Language(self._sources[0])], source)
            route = self._router.route(options.source or source, options.target or target)
            if options.target is not None:
                choose_target([route.target], target)
            self._translator.require_glossary_for(route)
        except SampanError as error:
            message = worded(error, in_request)
            if query.source == "auto" and len(self._sources) > 1:
                message = f"This server cannot detect a language. {message}"
            raise HTTPException(400, message) from None
        return route.source, route.target

    @contextmanager
    def _queued(self, query: _Query) -> Iterator[None]:
        tags = sum(text.count("<") for text in query.texts) if query.format == "html" else 0
        if tags > MAX_TAGS:
            raise HTTPException(413, f"Invalid request: q has over {MAX_TAGS:,} tags")
        size = sum(map(len, query.texts)) + _TAG_CHARACTERS * tags
        if (
            self._queued_requests >= MAX_QUEUED_REQUESTS
            or self._queued_characters + size > MAX_QUEUED_CHARACTERS
        ):
            raise HTTPException(429, "Slowdown: the queue is full", {"Retry-After": "1"})
        self._queued_requests += 1
        self._queued_characters += size
        try:
            yield
        finally:
            self._queued_requests -= 1
            self._queued_characters -= size

    async def _text(self, query: _Query, source: str, target: str) -> list[Translation]:
        search = {}
        if query.alternatives:
            n_best = query.alternatives + 1
            search = {
                "n_best": n_best,
                "beam_size": max(n_best, self._translator.options.beam_size),
            }
        return await self._translator.translate_async(
            query.texts, source=source, target=target, **search
        )

    async def _html(self, query: _Query, source: str, target: str) -> list[Translation]:
        try:
            pages = await asyncio.to_thread(
                lambda: [parse_html(page, source, target) for page in query.texts]
            )
        except document.LimitError as error:
            raise HTTPException(413, f"Invalid request: {error}") from None
        texts = [text for page in pages for segment in page for text in segment.texts]
        results = iter(await self._translator.translate_async(texts, source=source, target=target))

        def joined(page: list[document.Segment]) -> Translation:
            translations = list(islice(results, sum(len(segment.texts) for segment in page)))
            written = document.join(page, translations)
            flags = {flag for translation in translations for flag in translation.flags}
            if written.flags:
                flags.add(Flag.UNTRANSLATED)
            return Translation(written.text, flags=tuple(sorted(flags)))

        return await asyncio.to_thread(lambda: list(map(joined, pages)))


class _TooLarge(JSONResponse):
    """The refusal of a body. It then reads the rest, or a reset could overtake the answer."""

    def __init__(self, rest: AsyncIterator[bytes]) -> None:
        message = f"Invalid request: the body has over {MAX_BODY_BYTES:,} bytes"
        super().__init__({"error": message}, 413)
        self._rest = rest

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": 413, "headers": self.raw_headers})
        await send({"type": "http.response.body", "body": self.body, "more_body": True})
        with suppress(ClientDisconnect):
            async for _ in self._rest:
                pass
        await send({"type": "http.response.body"})


async def _refusal(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    return JSONResponse({"error": error.detail}, error.status_code, error.headers)


def _require_local(request: Request) -> None:
    """Refuse a web page: it can post to loopback, and read too if its name is pointed there."""
    host, origin = request.headers.get("host", "localhost"), request.headers.get("origin", "")
    if not _LOOPBACK_HOST.fullmatch(host) or _WEB_ORIGIN.match(origin):
        raise HTTPException(
            403, "Without SAMPAN_API_KEY, this server answers only to localhost, and to no web page"
        )


async def _read(request: Request, chunks: AsyncIterator[bytes]) -> bytes | None:
    """The body, or None as soon as it is known to be too large."""
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        return None
    body = bytearray()
    async for chunk in chunks:
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            return None
    return bytes(body)


def _parameters(request: Request, body: bytes) -> dict[str, Any]:
    """Those of the query string and the body. Starlette's forms would take UTF-8 for Latin-1."""
    content_type = request.headers.get("content-type", "")
    kind = content_type.partition(";")[0].strip().lower()
    try:
        parameters = _form(request.scope["query_string"])
        if body and kind.endswith("json"):
            return parameters | msgspec.json.decode(body, type=dict[str, Any])
        if kind == "multipart/form-data":
            return parameters | _multipart(content_type, body)
        if body.lstrip().startswith(b"{"):
            raise ValueError("to send JSON, set the header Content-Type: application/json")
        return parameters | _form(body)
    except UnicodeError:
        raise HTTPException(400, "Invalid request: the text is not UTF-8") from None
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise HTTPException(400, f"Invalid request: {error}") from None


def _form(data: bytes) -> dict[str, Any]:
    limit = 2 * MAX_TEXTS
    return _fields(parse_qs(data.decode(), True, errors="strict", max_num_fields=limit))


def _multipart(content_type: str, body: bytes) -> dict[str, Any]:
    if body.count(b"\r\n--") > 2 * MAX_TEXTS or not body.rstrip().endswith(b"--"):
        raise ValueError("the form is cut short, or has too many parts")
    values = defaultdict(list)

    def on_field(part: Field) -> None:
        values[(part.field_name or b"").decode()].append((part.value or b"").decode())

    def on_file(part: File) -> None:
        part.file_object.seek(0)
        values[(part.field_name or b"").decode()].append(part.file_object.read().decode())

    parse_form({"Content-Type": content_type.encode("latin-1")}, BytesIO(body), on_field, on_file)
    return _fields(values)


def _fields(values: dict[str, list[str]]) -> dict[str, Any]:
    """A field that is repeated is a list."""
    return {name: given if len(given) > 1 else given[0] for name, given in values.items()}


async def _while_connected(
    request: Request, work: Awaitable[list[Translation]]
) -> list[Translation]:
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


def _languages(router: Router) -> list[dict[str, Any]]:
    """Each language of either side, with the targets that it has as a source."""
    reached = {source: router.targets(source) for source in router.sources()}
    # Two codes of one model that come to one tag keep its spelling.
    shown = {code: language_tag(code) for code in sorted(set(reached).union(*reached.values()))}
    for model in router.models:
        codes = {language.code for side in model.directions for language in side} & shown.keys()
        uses = Counter(map(language_tag, codes))
        shown |= {code: code for code in codes if uses[language_tag(code)] > 1}
    targets: dict[str, set[str]] = {code: set() for code in shown.values()}
    for source, codes_reached in reached.items():
        targets[shown[source]] |= {shown[target] for target in codes_reached}
    return [
        {"code": code, "name": language_name(code), "targets": sorted(tags)}
        for code, tags in targets.items()
    ]
