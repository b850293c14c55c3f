"""A query's translation: each text's route, the request's own options, and HTML."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from starlette.exceptions import HTTPException

from sampan.cli.server.admission import Client
from sampan.cli.server.directions import ServedDirections
from sampan.cli.server.model_pool import ModelPool
from sampan.cli.server.monitoring import Metrics
from sampan.cli.server.parameters import Query
from sampan.cli.wording import in_request
from sampan.infer import Flag, SampanError, Translation, text_threads
from sampan.infer.auto_source import Choice
from sampan.infer.engine.requests import Caller
from sampan.infer.errors import worded
from sampan.infer.formats.documents import document
from sampan.infer.formats.documents.html import parse_html
from sampan.infer.formats.lines import MAX_RECORD_CHARACTERS
from sampan.infer.glossary import Glossary
from sampan.infer.options import AUTO
from sampan.infer.routes import Route
from sampan.infer.text.marked import Text
from sampan.infer.translator import BaseTranslator

T = TypeVar("T")

Page = list[document.Segment]

_DETECTION_CHARACTERS = 100  # that could be prepared in the time that any one text is detected


class QueryTranslator:
    """Translates queries. What a client can mend is an `HTTPException`."""

    def __init__(
        self,
        translator: BaseTranslator,
        directions: ServedDirections,
        pool: ModelPool,
        metrics: Metrics,
    ) -> None:
        self._translator, self._directions, self._pool = translator, directions, pool
        self._metrics = metrics

    async def translate(self, query: Query, client: Client) -> list[Translation]:
        """A result for each text. Its routes work in turn, so it holds only one's models."""
        own = self._translator.options
        terms = len(own.glossary or {}) + len(query.glossary) if query.glossary else 0
        options = await text_work(terms, partial(self._options, query))
        choices = await self._choices(query)
        results: dict[int, Translation] = {}
        for route in dict.fromkeys(choice.route for choice in choices):
            places = [place for place, choice in enumerate(choices) if choice.route == route]
            texts = [query.texts[place] for place in places]
            found: list[Translation]
            if route is None:
                copies = (choices[place].copy(query.texts[place], own) for place in places)
                found = await text_work(sum(map(len, texts)), partial(list, copies))
            elif query.is_html:
                call = partial(self._call, client, route, options)
                found = await _translate_pages(texts, route, call)
            else:
                found = await self._call(client, route, options, texts)
            for place, result in zip(places, found, strict=True):
                results[place] = result._replace(detected=choices[place].detected)
        self._metrics.count_texts(results.values())
        return [results[place] for place in range(len(choices))]

    async def _call(
        self, client: Client, route: Route, options: dict[str, Any], texts: Sequence[Text]
    ) -> list[Translation]:
        # The turn comes second, or a download would hold up the client's other requests.
        async with self._pool.holding(route), client.turn(sum(map(len, texts))) as backlog:
            caller = Caller(backlog=backlog, on_search=self._metrics.count_tokens)
            return await self._translator.translate_async(
                texts, source=route.source.code, target=route.target.code, caller=caller, **options
            )

    def _options(self, query: Query) -> dict[str, Any]:
        """The options that a query changes."""
        own, options = self._translator.options, dict[str, Any]()
        if own.raw and (query.is_html or query.glossary):
            message = "This server runs with --raw, which keeps no markup and uses no glossary"
            raise HTTPException(400, message)
        if query.alternatives and not query.is_html:
            n_best = query.alternatives + 1
            options |= {"n_best": n_best, "beam_size": max(n_best, own.beam_size)}
        if query.glossary:
            try:
                options["glossary"] = Glossary({**(own.glossary or {}), **Glossary(query.glossary)})
            except SampanError as error:
                raise HTTPException(400, f"Invalid request: {error}") from None
        return options

    async def _choices(self, query: Query) -> list[Choice]:
        """How each text is to be translated, if at all."""
        try:
            if query.source == AUTO:
                size = query.characters + _DETECTION_CHARACTERS * len(query.texts)
                choices = await text_work(size, partial(self._detect, query))
            elif self._directions.is_same_language(query.source, query.target):
                choices = [Choice(None)] * len(query.texts)
            else:
                choice = Choice(self._directions.route(query.source, query.target))
                choices = [choice] * len(query.texts)
            for route in {choice.route for choice in choices if choice.route}:
                self._translator.require_glossary_for(route)
        except SampanError as error:
            message = f"That direction is not supported. {worded(error, in_request)}"
            raise HTTPException(400, message) from None
        return choices

    def _detect(self, query: Query) -> list[Choice]:
        texts: Sequence[Text] = query.texts
        if query.is_html:
            texts = ["\n".join(map(str, _texts_of(_parse(page)))) for page in query.texts]
        target = self._directions.target(query.target)
        choices = self._directions.choose(texts, target)
        if not any(choice.route for choice in choices):  # few clients would notice a flag
            for choice in choices:
                if choice.is_foreign and choice.detected:
                    self._directions.route(choice.detected.language, target)  # which says why not
        return choices


async def text_work(characters: int, work: Callable[[], T]) -> T:
    """Do work on so much text: at once if it is short, as a thread would cost more."""
    if characters <= text_threads.SHORT_CHARACTERS:
        return work()
    return await asyncio.wrap_future(text_threads.submit(characters, work))


async def _translate_pages(
    sources: Sequence[str],
    route: Route,
    translate: Callable[[Sequence[Text]], Awaitable[list[Translation]]],
) -> list[Translation]:
    characters, codes = sum(map(len, sources)), (route.source.code, route.target.code)
    pages = await text_work(characters, lambda: [_parse(source, *codes) for source in sources])
    results = iter(await translate([text for page in pages for text in _texts_of(page)]))

    def joined(page: Page) -> Translation:
        translations = list(islice(results, len(_texts_of(page))))
        written = document.join(page, translations)
        flags = {flag for translation in translations for flag in translation.flags}
        if written.flags:
            flags.add(Flag.UNTRANSLATED)
        return Translation(written.text, flags=tuple(sorted(flags)))

    return await text_work(characters, lambda: list(map(joined, pages)))


def _parse(html: str, source: str = "", target: str = "") -> Page:
    """A page or a fragment, which has the limits of a file."""
    try:
        page = parse_html(html, source, target)
    except document.LimitError as error:
        raise HTTPException(413, f"Invalid request: {error}") from None
    if any(len(text) > MAX_RECORD_CHARACTERS for text in _texts_of(page)):
        message = f"Invalid request: a block has over {MAX_RECORD_CHARACTERS:,} characters"
        raise HTTPException(413, message)
    return page


def _texts_of(page: Page) -> list[Text]:
    return [text for segment in page for text in segment.texts]
