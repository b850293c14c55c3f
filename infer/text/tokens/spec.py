"""What a model expects of its text. Checkpoints and bundles both store this."""

import math
from typing import Self

from msgspec import Struct, structs

from sampan.infer.text.tokens.tokenizers import TokenizerSpec
from sampan.infer.writing.languages import Directions, Language, choose_source, choose_target

CAP_ALLOWANCE = 10  # short sentences vary most in length


class TextSpec(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """A model's languages, tokenizers, special tokens and limits."""

    source_languages: list[Language]
    target_languages: list[Language]
    source_tokenizer: TokenizerSpec
    target_tokenizer: TokenizerSpec
    source_end_id: int | None
    start_id: int
    end_id: int
    banned_ids: list[int]
    max_source_length: int  # in tokens, with language tokens and the end token
    length_ratio: float  # the most target tokens that a source token is expected to need
    max_target_length: int | None = None  # in freely chosen tokens
    tidy_spaces: bool = False  # the output loses spaces before punctuation and contractions

    @property
    def files(self) -> list[str]:
        """The names of the tokenizers' files."""
        return sorted({*self.source_tokenizer.files, *self.target_tokenizer.files})

    @property
    def directions(self) -> Directions:
        """The languages of both sides."""
        return Directions(self.source_languages, self.target_languages)

    @property
    def max_positions(self) -> int:
        """The most positions that the encoder or the decoder will see."""
        forced = max(len(language.forced_ids) for language in self.target_languages)
        return max(self.max_source_length, forced + self.output_cap(self.max_source_length))

    def output_cap(self, source_length: int) -> int:
        """The most freely chosen tokens in the translation of a source of this length."""
        cap = math.ceil(source_length * self.length_ratio) + CAP_ALLOWANCE
        return min(cap, self.max_target_length or cap)

    def direction(self, source: str | None, target: str | None) -> tuple[Language, Language]:
        """The source and the target that the user's codes mean."""
        chosen = choose_source(self.source_languages, source)
        return chosen, choose_target(self.directions.targets_of([chosen]), target)

    def source_framing(
        self, source: Language, target: Language
    ) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The ids before a sentence, and after it."""
        end = () if self.source_end_id is None else (self.source_end_id,)
        return (*target.source_ids, *source.source_ids), (*end, *source.closing_ids)

    def narrowed(self, source: str | None, target: str | None) -> Self:
        """The same spec with only the given language on each side that names one."""
        sources = self.source_languages
        if source:
            sources = [choose_source(sources, source)]
        targets = self.directions.targets_of(sources)
        if target:
            code = choose_target(targets, target).code
            targets = [language for language in targets if language.code == code]
        return structs.replace(self, source_languages=sources, target_languages=targets)
