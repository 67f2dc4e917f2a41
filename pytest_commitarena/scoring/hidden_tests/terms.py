"""Find the names and texts that a task's new tests use, that its fix adds, and that the starting tree lacks.

Only tokens are compared, so every language works. The fix decides which terms are chosen, but each is spelled as the
tests have it, so no text of the fix is passed on.
"""

from __future__ import annotations

import functools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pytest_commitarena.tasks import code, splits
from pytest_commitarena.tasks.code import Token
from pytest_commitarena.tasks.conventions import Conventions
from pytest_commitarena.tasks.model import Task, to_changes
from pytest_commitarena.util.text import printable
from pytest_commitarena.util.trees import Tree

MAX_TERMS, _MAX_LENGTH = 300, 300
_NAME = re.compile(r"[^\W\d]\w+")
_WORD_OF_KEY = re.compile(r"(?<![\w-])-{0,2}\w+(?:-\w+)+|[^\W\d]\w+")
_DOTTED_PATH = re.compile(r"\w+(?:\.\w+)+")
# What differs between a message, its template and a pattern for it: placeholders, markup, values and wildcards.
_VARIABLE_PART = re.compile(
    r"\$?\{+[^{}]*\}+|%(?:\(\w+\))?[a-z]|<[^<>]*>|\\[A-Za-z][*+]?|\.[*+]\??|-?\b\d+\b|[\n'\"`^$|]"
)
_SHORTEST_TEXT = 6
_BINDING_WORDS = ("for", "as", "let", "mut", "var", "val", "const", "void")
_CLOSING = {"(": ")", "[": "]", "{": "}"}


@dataclass(frozen=True)
class Term:
    """A name or a text that the tests insist on."""

    text: str
    use: str
    """How the tests spell it, such as `Pack.boxes(_, _)`. For a message, it is the message."""
    is_code: bool = False
    """Whether it is an identifier, and not a string or a part of one."""

    def is_in(self, prose: str) -> bool:
        return _has(" ".join(prose.split()), " ".join(self.text.split()))


def untold(task: Task, parent: Tree, failures: str, conventions: Conventions, shown: str) -> list[Term]:
    """Return the terms that the text `shown` lacks. Private names are left out, as their tests are not scored."""
    private = task.structure.private_names if task.structure else []
    terms = NewTerms(task, parent, failures, conventions).find()
    return [term for term in terms if term.text not in private and not term.is_in(shown)]


def listed(terms: Sequence[Term]) -> str:
    """Return the terms as lines for a prompt."""
    uses = dict.fromkeys(printable(term.use)[:_MAX_LENGTH] for term in terms[:MAX_TERMS])
    return "\n".join(f"- {use}" for use in uses)


class NewTerms:
    """Compares the tokens that one task's tests and fix add."""

    def __init__(self, task: Task, parent: Tree, failures: str, conventions: Conventions) -> None:
        """`failures` is what the tests print without the fix. It shows new names that are old words."""
        self._task, self._parent, self._conventions = task, parent, conventions
        self._missing = code.words(filter(conventions.is_missing_name_error, failures.splitlines()))
        tests = to_changes(task.tests)
        self._tests = {
            path: code.tokens(path, parent.get(path), file, conventions)
            for path, file in tests.items()
            if task.split.is_test(path) or conventions.may_hold_tests(path)
        }
        unfixed = splits.before_fix(parent, tests, to_changes(task.fix))
        self.fix = {
            path: code.tokens(path, unfixed.get(path), file, conventions)
            for path, file in to_changes(task.fix).items()
            if file and splits.is_source(path, conventions)
        }
        """The tokens of each source file that the fix writes."""

    def find(self) -> list[Term]:
        """Return the names, and then the texts, each in the order of the tests."""
        found: dict[str, Term] = {}
        for term in (*self._names(), *self._keys(), *self._texts()):
            found.setdefault(term.text, term)
        return list(found.values())

    def is_in_start(self, text: str) -> bool:
        """Return whether the starting tree has `text`, in a path or in a file that is no documentation."""
        return _has(self._old_source, text) or _has(self._old_tests, text)

    def _names(self) -> Iterator[Term]:
        for tokens in self._tests.values():
            own, foreign = _own_names(tokens, self._conventions), self._from_libraries(tokens)
            for place, token in enumerate(tokens):
                name = token.text
                if token.is_string or not token.is_new or name not in self._added or not _NAME.fullmatch(name):
                    continue
                if _path_to(tokens, place).partition(".")[0] in foreign and name not in self._missing:
                    continue
                is_part = _is_member(tokens, place) or _is_keyword(tokens, place) or token.statement_imports
                if is_part:
                    is_new_here = not (self._was_in_fixed_files(name) or _has(self._old_tests, name))
                    is_new = is_new_here or name in self._missing or not self.is_in_start(name)
                else:
                    is_missing = name in self._missing and not self._was_in_fixed_files(name)
                    is_new = name not in own and (is_missing or not self.is_in_start(name))
                if is_new:
                    yield Term(name, _use(tokens, place), is_code=True)

    def _from_libraries(self, tokens: Sequence[Token]) -> set[str]:
        """Return the words of the imports that name no path of the project."""
        statements = {token.statement_imports for token in tokens}
        if not any(statements):
            return set()
        own = code.words(path for path in [*self._parent, *self.fix] if not self._task.split.is_test(path))
        is_own = re.compile(r"""["'][.@~#]|from \.|\b(?:crate|super)::""").search
        return code.words(one for one in statements if not is_own(one) and own.isdisjoint(code.words([one])))

    def _keys(self) -> Iterator[Term]:
        """Yield the new words of strings that are no prose: keys, flags, paths, and the names that a test patches."""
        for token in self._new_strings:
            text = token.text.strip()
            is_prose = " " in text
            patched = text.rpartition(".")[2] if _DOTTED_PATH.fullmatch(text) else None
            for word in _WORD_OF_KEY.findall(text):
                is_like_key = not is_prose or "_" in word or "-" in word
                if not (is_like_key and word.lstrip("-") in self._added):
                    continue
                if not self.is_in_start(word.lstrip("-")) or (word == patched and not self._was_in_fixed_files(word)):
                    yield Term(word, f'"{word if is_prose else text}"')

    def _texts(self) -> Iterator[Term]:
        """Yield each line of the tests' strings that shares a new text with a string of the fix."""
        strings = (token.text for tokens in self.fix.values() for token in tokens if token.is_string and token.is_new)
        produced = {part for text in strings for part in _fixed_parts(text)}
        lines = (line.strip() for token in self._new_strings for line in re.split(r"\\n|\n", token.text))
        all_produced = "\n".join(produced)
        for line in dict.fromkeys(lines):
            plain = _plain(line)
            shared = [part for part in produced if part in plain]
            shared += [part for part in _fixed_parts(line) if part in all_produced]
            if any(not _has(self._old_source, part) for part in shared):
                yield Term(line, f'"{line}"')

    @functools.cached_property
    def _new_strings(self) -> list[Token]:
        """The strings that the tests add, except the titles of tests."""
        ids = "\n".join([*self._task.fail_to_pass, *self._task.pass_to_pass, ""])
        found = []
        for tokens in self._tests.values():
            for token in tokens:
                if token.is_string and token.is_new and not _is_title(token.text, ids):
                    found.append(token)
        return found

    @functools.cached_property
    def _added(self) -> dict[str, list[str]]:
        """For each word that the fix adds, in code, in a string or in a new file's path, the files that get it."""
        found = defaultdict(list)
        for path, tokens in self.fix.items():
            texts = [token.text for token in tokens if token.is_new] + ([] if path in self._parent else [path])
            keys = {word.lstrip("-") for text in texts for word in _WORD_OF_KEY.findall(text)}
            for word in code.words(texts) | keys:
                found[word].append(path)
        return dict(found)

    def _was_in_fixed_files(self, name: str) -> bool:
        """Return whether each file to which the fix adds `name` had it before."""
        return all(name in self._old_words[path] for path in self._added[name.lstrip("-")])

    @functools.cached_property
    def _old_words(self) -> dict[str, set[str]]:
        found = {}
        for path in self.fix:
            old = code.tokens(path, None, self._parent.get(path), self._conventions)
            found[path] = code.words(token.text for token in old)
        return found

    @functools.cached_property
    def _old_source(self) -> str:
        paths = [path for path in self._parent if not (self._task.split.is_test(path) or splits.is_documentation(path))]
        return self._joined(paths)

    @functools.cached_property
    def _old_tests(self) -> str:
        return self._joined(list(filter(self._task.split.is_test, self._parent)))

    def _joined(self, paths: Sequence[str]) -> str:
        return "\n".join([*paths, *(code.readable_text(self._parent[path]) for path in paths)])


@functools.lru_cache(maxsize=4096)
def _whole(text: str) -> re.Pattern[str]:
    """The text comes first in the pattern, as `re` then searches a whole tree many times faster."""
    literal = re.escape(text)
    return re.compile(rf"{literal}(?!\w)(?<!\w{literal})")


def _has(within: str, text: str) -> bool:
    """Return whether `within` has `text`, and not only as a part of longer words."""
    return bool(_whole(text).search(within))


def _plain(text: str) -> str:
    return " ".join(text.replace("\\", "").split())


def _fixed_parts(text: str) -> list[str]:
    """Return the parts of a string that have several words and no placeholder, number or quoted value."""
    parts = (_plain(part).strip(" .,:;!?()") for part in _VARIABLE_PART.split(text))
    return [part for part in parts if len(part) >= _SHORTEST_TEXT and " " in part]


def _is_title(text: str, ids: str) -> bool:
    return " " in text and (f"{text}\n" in ids or f"{text} > " in ids or f"/{text.replace(' ', '_')}" in ids)


def _text_at(tokens: Sequence[Token], place: int) -> str:
    return tokens[place].text if 0 <= place < len(tokens) and not tokens[place].is_string else ""


def _is_member(tokens: Sequence[Token], place: int) -> bool:
    return _text_at(tokens, place - 1) in (".", "::")


def _is_keyword(tokens: Sequence[Token], place: int) -> bool:
    """Return whether the token names an argument of a call, or a field of a literal."""
    is_first_of_line = tokens[place - 1].line != tokens[place].line
    before, after = _text_at(tokens, place - 1), _text_at(tokens, place + 1)
    if after == "=":
        return before in ("(", ",") and (is_first_of_line or _opener(tokens, place) is not None)
    return after == ":" and before in ("{", ",")


def _own_names(tokens: Sequence[Token], conventions: Conventions) -> set[str]:
    """Return the names to which a test file gives a value itself, and the words with which it does."""
    own = {*_BINDING_WORDS, *conventions.definition_keywords}
    for place, token in enumerate(tokens):
        is_declared = _text_at(tokens, place - 1) in (*_BINDING_WORDS, *conventions.definition_keywords)
        is_assigned = _text_at(tokens, place + 1) in ("=", ":=") or _text_at(tokens, place + 3) == ":="
        if (is_declared or is_assigned) and not (_is_member(tokens, place) or _is_keyword(tokens, place)):
            own.add(token.text)
    return own


def _use(tokens: Sequence[Token], place: int) -> str:
    """Return how a name is used, without the values: as an import, `a.b(_, _)` or `f(..., name=_)`."""
    token = tokens[place]
    if token.statement_imports:
        return token.statement_imports
    if _is_keyword(tokens, place) and (opener := _opener(tokens, place)) is not None:
        bracket, sign = tokens[opener].text, tokens[place + 1].text
        return f"{_path_to(tokens, opener - 1)}{bracket}..., {token.text}{sign}_{_CLOSING[bracket]}"
    if _text_at(tokens, place + 1) != "(":
        return _path_to(tokens, place)
    return f"{_path_to(tokens, place)}({', '.join(['_'] * _count_arguments(tokens, place + 1))})"


def _path_to(tokens: Sequence[Token], place: int) -> str:
    """Return the name at `place` with the names of which it is a member, or "" if no name is there."""
    if not _text_at(tokens, place).isidentifier():
        return ""
    if not _is_member(tokens, place):
        return tokens[place].text
    return f"{_path_to(tokens, place - 2) or '_'}{tokens[place - 1].text}{tokens[place].text}"


def _opener(tokens: Sequence[Token], place: int) -> int | None:
    """Return the place of the bracket inside which a token stands."""
    depth = 0
    for other in range(place - 1, -1, -1):
        text = _text_at(tokens, other)
        depth += (text in _CLOSING) - (text in _CLOSING.values())
        if depth > 0:
            return other
    return None


def _count_arguments(tokens: Sequence[Token], opener: int) -> int:
    depth = arguments = 0
    for place in range(opener, len(tokens)):
        text = _text_at(tokens, place)
        depth += (text in _CLOSING) - (text in _CLOSING.values())
        if depth == 0:
            break
        arguments += depth == 1 and (text == "," or place == opener) and _text_at(tokens, place + 1) != ")"
    return arguments
