"""Finding one column's labels in a text, and putting their codes in their place."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

from bootwise.tables.numbers import read_number

_UNLISTED = "#?"
_LITERAL = r"""(?:"[^"]*"|'[^']*'|(?<![\w#])(?<!\d\.)\d+(?:\.\d+)?(?:[eE][+-]?\d+)?(?!\w))"""
_EQUALITY, _ORDER = r"(?:[=!/]=|[=≠]|\.(?:EQ|NE)N?\.|[-−] )", r"(?:[<>]=?|[≤≥]|\.[GL][ET]\.)"
_ROUND = re.compile(r"\d\d?0+")
WORD_START, _WORD_GOES_ON = re.compile(r"(?<![\w#])(?<!\d[.,])\S"), re.compile(r"\w|(?<=\d)[.,]\d")
_NEXT_IN_LIST = re.compile(r"(?: \([^()]*\))?, ")
_Test = Callable[[str, int, int], bool]


@dataclass(frozen=True, eq=False)
class Names:
    """What is shown for each of some labels."""

    shown: Mapping[str, str]
    complete: bool = False
    """Whether any other value of their column is hidden too."""

    @cached_property
    def _lengths(self) -> list[int]:
        return sorted(set(map(len, self.shown)) - {0}, reverse=True)

    @cached_property
    def _by_value(self) -> dict[float | None, str]:
        return {value: shown for label, shown in self.shown.items() if (value := read_number(label, "."))}

    @cached_property
    def _by_stem(self) -> dict[str, str]:
        return {_stem(label): shown for label, shown in self.shown.items()}

    def of(self, label: str) -> str | None:
        """What stands for a label, if it is hidden. A test may spell a number otherwise than the data do."""
        return self.shown.get(label) or self._by_value.get(
            read_number(label, "."), _UNLISTED if self.complete else None
        )

    def at(self, text: str, start: int) -> str | None:
        """The longest label that stands there as a whole word."""
        for size in self._lengths:
            label = text[start : start + size]
            if label in self.shown and not _WORD_GOES_ON.match(text, start + len(label)):
                return label
        return None

    def anywhere(self, text: str, test: _Test | None = None) -> str:
        """Replace every label, or those that pass a test of the text, and of where they start and end in it."""
        parts, done = [], 0
        for word in WORD_START.finditer(text) if self.shown else ():
            start = word.start()
            label = self.at(text, start) if start >= done else None
            if label and (test is None or test(text, start, start + len(label))):
                parts += [text[done:start], self.shown[label]]
                done = start + len(label)
        return "".join(parts) + text[done:]

    def listed(self, text: str, opening: str) -> str:
        """Replace the labels, between commas, that follow each match of `opening`."""
        parts, done = [], 0
        for match in re.finditer(opening, text):
            start = match.end()
            while start >= done and (label := self.at(text, start)):
                parts += [text[done:start], self.shown[label]]
                done = start + len(label)
                start = comma.end() if (comma := _NEXT_IN_LIST.match(text, done)) else -1
        return "".join(parts) + text[done:]

    def in_parameters(self, text: str, column: str) -> str:
        """Replace a label that ends a parameter's name, as Smith does in cl_site_smith."""
        ending = rf"(?i)(?<=_{re.escape(_stem(column, None))}_)\w+"
        return re.sub(ending, lambda match: self._by_stem.get(_stem(match[0]), match[0]), text)

    def in_code(self, line: str) -> str:
        """Replace each number or quoted text that is a label."""
        return re.sub(_LITERAL, lambda literal: self.shown.get(literal[0].strip("'\""), literal[0]), line)

    def tested(self, text: str, name: str) -> str:
        """Replace what the column that matches `name` is compared with, either way round.

        A round threshold that no row has is the user's own.
        """

        def hidden(literal: str, operator: str) -> str:
            label = literal[1:-1] if literal[0] in "'\"" else literal
            threshold = re.fullmatch(_ORDER, operator.upper()) and _ROUND.fullmatch(literal) and label not in self.shown
            return literal if threshold else self.of(label) or literal

        after = rf"""({name}[`'"\])]*\s*((?i:{_EQUALITY}|{_ORDER}))[\s(]*)({_LITERAL})"""
        text = re.sub(after, lambda test: test[1] + hidden(test[3], test[2]), text)
        before = rf"{_LITERAL}(?=[\s)]*([=!<>]=|[<>])[\s(]*`?{name})"
        return re.sub(before, lambda test: hidden(test[0], test[1]), text)


def _stem(label: str, most: int | None = 20) -> str:
    """As it is spelt in a name, which may be cut short."""
    return "_".join(re.findall(r"[^\W_]+", label)).casefold()[:most]
