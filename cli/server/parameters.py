"""A request's parameters, from its query string and its body."""

from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import suppress
from io import BytesIO
from typing import Annotated, Any, Literal, TypeVar
from urllib.parse import parse_qs

import msgspec
from python_multipart.multipart import Field, File, parse_form
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

MAX_BODY_BYTES = 1 << 20
MAX_TEXTS = 1000
MAX_TAGS = 10_000
MAX_ALTERNATIVES = 10
_TAG_CHARACTERS = 100  # what a parsed tag weighs

_Code = Annotated[str, msgspec.Meta(max_length=35)]


class Texts(msgspec.Struct):
    """The parameters of `/detect`."""

    q: str | list[str]

    @property
    def texts(self) -> list[str]:
        return [self.q] if isinstance(self.q, str) else self.q

    @property
    def characters(self) -> int:
        """Its size, as a measure of the work and the memory that it takes."""
        return sum(map(len, self.texts))


class Query(Texts):
    """The parameters of `/translate`."""

    source: _Code | None = None
    target: _Code | None = None
    format: Literal["text", "html"] = "text"
    alternatives: Annotated[int, msgspec.Meta(ge=0, le=MAX_ALTERNATIVES)] = 0
    glossary: dict[str, str | None] = {}

    @property
    def is_html(self) -> bool:
        return self.format == "html"

    @property
    def tags(self) -> int:
        return sum(text.count("<") for text in self.texts) if self.is_html else 0

    @property
    def characters(self) -> int:
        terms = sum(len(term) + len(fixed or "") for term, fixed in self.glossary.items())
        return super().characters + terms + _TAG_CHARACTERS * self.tags


T = TypeVar("T", bound=Texts)


def checked(parameters: dict[str, Any], kind: type[T]) -> T:
    """The parameters, if they have the right types and are within the limits."""
    if parameters.get("q") is None:
        raise HTTPException(400, "Invalid request: missing q parameter")
    stated = {name: value for name, value in parameters.items() if value or name == "q"}
    if isinstance(stated.get("glossary"), str):  # a form has no objects
        with suppress(msgspec.DecodeError, RecursionError):  # it is then of the wrong type
            stated["glossary"] = msgspec.json.decode(stated["glossary"])
    try:
        query = msgspec.convert(stated, kind, strict=False)
    except msgspec.ValidationError as error:
        raise HTTPException(400, f"Invalid request: {error}") from None
    if len(query.texts) > MAX_TEXTS:
        raise HTTPException(413, f"Invalid request: q has over {MAX_TEXTS:,} texts")
    if isinstance(query, Query) and query.tags > MAX_TAGS:
        raise HTTPException(413, f"Invalid request: q has over {MAX_TAGS:,} tags")
    return query


async def read_body(request: Request, chunks: AsyncIterator[bytes]) -> bytes | None:
    """The body, or None as soon as it is known to be too large."""
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        return None
    body = bytearray()
    async for chunk in chunks:
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            return None
    return bytes(body)


def parameters_of(request: Request, body: bytes) -> dict[str, Any]:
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


class TooLarge(JSONResponse):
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
