"""Choose the twins of one test, and replace a twin's word or number in texts and data. PYTEST_DONT_REWRITE"""

from __future__ import annotations

import functools
import itertools
import re
import string
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Pattern

INPUT, EXPECTED, FIXED = "input", "expected", "fixed"
"""The roles of a literal. A twin changes an input, and an expected value with it.

It never changes an index, a length or a bound.
"""

LETTER = r"[^\W\d_]"
WORD = re.compile(LETTER + "+")
NUMBER = re.compile(r"[0-9]+")
_SYMBOL = r"[-+*/<>=!@#%&|^~?:]"
_CONTAINERS = (list, tuple, set, frozenset)
_MAX_DEPTH = 20
# These mean something to Python's own library, which a fix may use to parse the input.
_STANDARD_WORDS = WORD.findall(
    "ascii utf latin http https ftp file mailto localhost true false none null nan inf infinity utc gmt am pm "
    "jan feb mar apr may jun jul aug sep oct nov dec mon tue wed thu fri sat sun"
)
_UNIT = re.compile(f"[0-9]{WORD.pattern}")
_MAX_TEXT, _MAX_DIGITS, _MAX_CASE_TWINS = 5000, 30, 3


@dataclass(frozen=True)
class Twin:
    """A copy of a test in which `old` is replaced by `new`, in every letter case. Equal words swap the case."""

    old: str
    new: str
    inputs_only: bool = False
    """Whether the values that the test expects stay as they are."""

    @property
    def swaps_case(self) -> bool:
        return self.old == self.new

    @property
    def is_neighbour(self) -> bool:
        """Whether it changes a number by a small step."""
        return self.old.isdecimal() and self.new.isdecimal() and abs(int(self.old) - int(self.new)) <= 2

    def occurs_in(self, text: str) -> bool:
        """Return whether `text` holds the old word, in any letter case, and not as part of a longer one."""
        return bool(self.old and _pattern(self.old).search(text))

    def in_text(self, text: str) -> str:
        """Return `text` with each old word replaced by the new one, in the same letter case."""
        return _pattern(self.old).sub(lambda found: self._in_case_of(found[0]), text) if self.old else text

    def in_value(self, value: Any, depth: int = 0) -> Any:
        """Return a copy of plain data with the old word replaced. Any other object is returned as it is."""
        kind = type(value)
        if kind is str:
            return self.in_text(value)
        if kind is bytes:
            return self.in_text(value.decode(errors="surrogateescape")).encode(errors="surrogateescape")
        if kind in (int, float) and self.new.isdigit() and self.old in map(str, whole_parts(value)):
            changed = kind(repr(abs(value)).replace(self.old, self.new, 1))
            return -changed if value < 0 else changed
        if kind in _CONTAINERS and depth < _MAX_DEPTH:
            return kind(self.in_value(item, depth + 1) for item in value)
        if kind is dict and depth < _MAX_DEPTH:
            return {self.in_value(key, depth + 1): self.in_value(item, depth + 1) for key, item in value.items()}
        return value

    def _in_case_of(self, found: str) -> str:
        """Return the new word, written as `found` is."""
        if self.swaps_case:
            return found.swapcase()
        if found.isupper():
            return self.new.upper()
        if found.islower():
            return self.new.lower()
        if len(found) == len(self.new):
            return "".join(new.upper() if old.isupper() else new.lower() for old, new in zip(found, self.new))
        return self.new.title() if found.istitle() else self.new


COPY = Twin("", "")
"""The twin with nothing changed. If it fails, the test does not bear being run twice in one process."""


def texts_in(value: Any, depth: int = 0) -> Iterator[str]:
    """Yield the strings in plain data, and the whole part of each number as a string."""
    kind = type(value)
    if kind is str:
        yield value
    elif kind is bytes:
        yield value.decode(errors="replace")
    elif kind in (int, float):
        yield from map(str, whole_parts(value))
    elif (kind in _CONTAINERS or kind is dict) and depth < _MAX_DEPTH:
        items = value.items() if kind is dict else sorted(value, key=repr) if kind in (set, frozenset) else value
        for item in items:
            yield from texts_in(item, depth + 1)


def whole_parts(number: float) -> list[int]:
    """Return a list of the number's whole part without its sign, or an empty one if it is too large or small."""
    limit = 1e16 if isinstance(number, float) else 1e100
    return [int(abs(number))] if number == 0 or 1e-4 <= abs(number) < limit else []


@functools.lru_cache(maxsize=None)
def _pattern(old: str) -> Pattern[str]:
    """Return the pattern that finds `old` where no longer word, number or operator holds it."""

    def kind_of(character: str) -> str:
        return "[0-9]" if character.isdigit() else LETTER if character.isalpha() else _SYMBOL

    return re.compile(f"(?<!{kind_of(old[0])}){re.escape(old)}(?!{kind_of(old[-1])})", re.IGNORECASE)


class TwinChooser:
    """Proposes twins for a test, the most telling first."""

    def __init__(self, hints: dict[str, Any]) -> None:
        """`hints` are the fields of `TwinHints`, which the host takes from the project and the human fix."""
        self._keywords, self._new_words = {*hints["keywords"], *_STANDARD_WORDS}, set(hints["new_words"])
        self._project_words = set(hints["keywords"]).difference(_STANDARD_WORDS)
        self._alternatives: list[list[str]] = hints["alternatives"]

    def twins(self, texts: Sequence[tuple[str, str]]) -> list[Twin]:
        """Return the twins for a test with these texts and roles, taking each kind in turn."""
        inputs = "\n".join(text[:_MAX_TEXT] for text, role in texts if role == INPUT)
        expected = "\n".join(text[:_MAX_TEXT] for text, role in texts if role == EXPECTED)
        kinds = [self._from_the_fix(inputs), self._of_words(inputs, expected), self._of_numbers(inputs, expected)]
        in_turn = (one for row in itertools.zip_longest(*kinds) for one in row if one)
        return list(dict.fromkeys([*in_turn, *self._of_letter_case(inputs)]))

    def _from_the_fix(self, inputs: str) -> Iterator[Twin]:
        """Yield twins that replace one literal by another that the human fix adds beside it.

        `END FOR` is not replaced if its `FOR` would stay elsewhere in the input, which would then be invalid.
        """
        for twin in itertools.starmap(Twin, self._alternatives):
            if twin.occurs_in(inputs):
                gone = _words(twin.old) - _words(twin.new)
                if gone.isdisjoint(_words(twin.in_text(inputs))):
                    yield twin

    def _of_words(self, inputs: str, expected: str) -> Iterator[Twin]:
        """Yield a twin for each word that is only data.

        A word that the project's source knows is left alone, as is a unit after a number. Changing it would make the
        input invalid, and two right fixes may treat invalid input differently.
        """
        taken = _words(f"{inputs} {expected}")
        for word in self._new_first(WORD.findall(_UNIT.sub(" ", inputs).lower())):
            others = (other for other in _similar_words(word) if other not in taken and other not in self._keywords)
            if word not in self._keywords:
                yield from (Twin(word, other) for other in itertools.islice(others, 1))

    def _of_numbers(self, inputs: str, expected: str) -> Iterator[Twin]:
        """Yield twins that replace each number by its two neighbours, and then by the next but one."""
        numbers = [one for one in self._new_first(NUMBER.findall(inputs)) if len(one) <= _MAX_DIGITS]
        for old, step in [*itertools.product(numbers, (-1, 1)), *itertools.product(numbers, (2,))]:
            if int(old) + step > 0:
                twin = Twin(old, str(int(old) + step).zfill(len(old) if old[0] == "0" else 0))
                yield twin
                if twin.occurs_in(expected):
                    yield Twin(old, twin.new, inputs_only=True)

    def _of_letter_case(self, inputs: str) -> list[Twin]:
        """Return twins that write a few of the project's own words in the other letter case."""
        words = [word for word in self._new_first(WORD.findall(inputs.lower())) if word in self._project_words]
        return [Twin(word, word) for word in words[:_MAX_CASE_TWINS]]

    def _new_first(self, words: Sequence[str]) -> list[str]:
        """Return each word once, beginning with those in the lines that the commit adds to its tests."""
        return sorted(dict.fromkeys(words), key=lambda word: word not in self._new_words)


def misspelling_for(twin: Twin, texts: Sequence[tuple[str, str]]) -> Twin | None:
    """Return a twin that must fail with the human fix if `twin` is to count, or None if there is no such condition.

    A word in the other letter case may be invalid input. It is not if the human fix accepts that and refuses the word
    misspelt, or if the test has the word in several places, as it has a name that it defines and then uses.
    """
    if not twin.swaps_case or sum(twin.occurs_in(text) for text, _ in texts) > 1:
        return None
    return Twin(twin.old, next(_similar_words(twin.old)))


def _words(text: str) -> set[str]:
    return set(WORD.findall(text.lower()))


def _similar_words(word: str) -> Iterator[str]:
    """Yield `word` with other last letters, the nearest in the alphabet first. A hexadecimal number stays one."""
    last = word[-1] if word[-1] in string.ascii_lowercase else "a"
    letters = sorted(string.ascii_lowercase, key=lambda letter: (abs(ord(letter) - ord(last)), letter))
    return (word[:-1] + letter for letter in letters if letter != word[-1])
