"""What the server says of itself, in the forms that LibreTranslate's clients ask for."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import msgspec

from sampan.cli.server.parameters import MAX_BODY_BYTES, Query, Texts

_MOST_BYTES_PER_CHARACTER = 12  # four bytes of UTF-8, each escaped in a form


def frontend_settings(languages: Sequence[dict[str, Any]], has_key: bool) -> dict[str, Any]:
    """The answer of `/frontend/settings`, given that of `/languages`."""
    target = next(language["targets"][0] for language in languages if language["targets"])
    name = next(language["name"] for language in languages if language["code"] == target)
    return {
        "charLimit": round(MAX_BODY_BYTES // _MOST_BYTES_PER_CHARACTER, -3),
        "frontendTimeout": 500,  # the milliseconds to wait for more typing
        "apiKeys": has_key,
        "keyRequired": has_key,
        "suggestions": False,
        "filesTranslation": False,
        "supportedFilesFormat": [],
        "language": {
            "source": {"code": "auto", "name": "Auto Detect"},
            "target": {"code": target, "name": name},
        },
    }


def openapi() -> dict[str, Any]:
    """The answer of `/spec`."""
    (query, texts), schemas = msgspec.json.schema_components(
        [Query, Texts], ref_template="#/components/schemas/{name}"
    )

    def operation(answer: str, body: dict[str, Any] | None = None) -> dict[str, Any]:
        described = {"responses": {"200": {"description": answer}}}
        if body is None:
            return {"get": described}
        return {
            "post": described | {"requestBody": {"content": {"application/json": {"schema": body}}}}
        }

    return {
        "openapi": "3.1.0",
        "info": {
            "title": "LibreTranslate",  # the API's name: Dialect accepts a server only with this
            "description": "LibreTranslate's API, as Sampan serves it.",
            "version": version("sampan"),
        },
        "paths": {
            "/translate": operation("The translations, with their flags", query),
            "/detect": operation("The likeliest languages, best first", texts),
            "/languages": operation("Each language, with its targets"),
        },
        "components": {"schemas": schemas},
    }
