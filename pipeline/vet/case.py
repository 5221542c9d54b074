"""What the reading checks look at: a prompt and two patches, and the base's code where there is one."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from ..declarations import words
from ..layout import Layout
from ..records import PathSettings
from .diffs import hunks
from .lexing import Piece, plain_words

Known = Callable[[Collection[str], bool], set[str]]
"""Those of the texts that the base holds as whole words: in any file, or, given False, outside its tests."""


def _nothing_known(texts: Collection[str], with_tests: bool) -> set[str]:
    return set()


@dataclass(frozen=True)
class Case:
    prompt: str
    source: Sequence[Piece]
    tests: Sequence[Piece]
    known: Known = _nothing_known

    @classmethod
    def of(
        cls,
        prompt: str,
        solution: str,
        tests: str,
        paths: PathSettings | None = None,
        known: Known = _nothing_known,
    ) -> Self:
        layout = Layout(paths or PathSettings(), tuple)
        source = [Piece(hunk) for hunk in hunks(solution) if layout.role(hunk.path) != "other"]
        return cls(prompt, source, [Piece(hunk) for hunk in hunks(tests)], known)

    def asking(self, prompt: str) -> Self:
        return replace(self, prompt=prompt)

    @cached_property
    def prompt_words(self) -> set[str]:
        return words(self.prompt)

    @cached_property
    def _prompt_text(self) -> str:
        bare = re.sub(r"[\W_]+", " ", self.prompt.lower())
        return f" {bare} | {' '.join(plain_words(self.prompt))} "

    def says(self, phrase: Sequence[str]) -> bool:
        """Whether the prompt has these plain words in a row."""
        return f" {' '.join(phrase)} " in self._prompt_text

    @cached_property
    def old_source_words(self) -> set[str]:
        return {word for piece in self.source for line in piece.hunk.marked("- ") for word in words(line.text)}

    @cached_property
    def old_test_words(self) -> set[str]:
        return {word for piece in self.tests for line in piece.hunk.marked("- ") for word in words(line.text)}

    @cached_property
    def new_test_words(self) -> set[str]:
        return {word for piece in self.tests for line in piece.hunk.marked("+") for word in words(line.text)}

    @cached_property
    def old_text(self) -> str:
        """The plain words of all that the patches show of the base."""
        pieces = (*self.source, *self.tests)
        strings = (token.text for piece in pieces for token in piece.old if token.kind == "string")
        return " | ".join(f" {' '.join(plain_words(text))} " for text in strings)
