"""Guess what a commit is for, from its message, its change log and its diff: a fix, a feature or neither.

The first of these that says anything decides: the subject's type, the change log's section, the subject's words, the
diff, and the failure. The patterns know English messages, Conventional Commits and gitmoji.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from pytest_commitarena.tasks import code, diffs, splits
from pytest_commitarena.tasks.conventions import Conventions
from pytest_commitarena.util.trees import Changes, Tree

Kind = Literal["fix", "feature"]
DECIDED_BEFORE_RUNNING = frozenset({"library_swap", "refactoring", "written_test"})
"""The labels that a task has only if they are known before its tests run. Any other may be added later."""

_MAX_LINE = 300
_pattern = functools.partial(re.compile, flags=re.IGNORECASE)
_MERGED_REQUEST = _pattern(r"merge pull request|merged? (?:in|pr)\b")
_MERGED_BRANCH = _pattern(r"merge (?:remote-tracking )?branch|merge \S+ into")
_REFERENCE = _pattern(r"\b(?:fix(?:e[sd])?|close[sd]?|resolve[sd]?):? +(?:issue ?)?(?:#|gh-|https?:\S+/)\d+|`[^`]*`")
_PREFIX = re.compile(r"^(?:\W*\[[^]]*\]|\W*[\w./#()!-]+:(?= ))*\W*")
_FEATURE_TYPE = _pattern(r"✨|:sparkles:|\b(?:feat|feature|enh|enhancement)(?:\([^)]*\))?!?[:\]]")
_FIX_TYPE = _pattern(r"🐛|🚑|:bug:|\b(?:(?:bug|hot)?fix|bug)(?:\([^)]*\))?!?[:\]]")
_FIX_WORDS = _pattern(
    r"\b(?:(?:bug|hot)?fix(?:e[sd]|ing)?|bugs?|regression|crash\w*|broken|incorrect\w*|wrong\w*|add\w* missing"
    r"|typo|leaks?|correct(?:s|ed|ly)?|properly|prevent\w*|avoid\w*|restore[sd]?|revert\w*)\b"
)
_ADDS = _pattern(r"add(?:s|ed|ing)?\b(?! (?:an? |more |some )?(?:unit ?)?tests?\b)")
_FEATURE_WORDS = _pattern(
    r"^(?:feat(?:ure)?|implement(?:s|ed)?|introduce[sd]?|deprecate[sd]?|new)\b"
    rf"|^allow(?:s|ed)? (?:passing|specifying|setting|overriding)\b|^{_ADDS.pattern}.*"
    r"\b(?:support|ability|options?|param(?:eter)?s?|arg(?:ument)?s?|kwargs?|settings?|commands?|endpoints?)\b"
    r"|^(?:remove[sd]?|rm|expire|drop)\b.*\bdeprecat|\b(?:configurable|customi[sz]able)\b|^make\b.*\boptional\b"
)
_REFACTORING = _pattern(r"(?:refactor|renam|reorgani[sz]|restructur|simplif|clean[ -]?up|mov(?:e|ed|es|ing)\b)")
_REFACTORING_TYPE = _pattern(r"♻|:recycle:|\brefactor(?:\([^)]*\))?!?[:\]]")

_FEATURE_SECTIONS = r"(?:new )?features?|added|enhancements?|deprecat(?:ed|ions?)"
_FIX_SECTIONS = r"(?:bug ?)?fix(?:e[sd])?|bugs?|security"
_SECTION = _pattern(rf"[#*\s]*(?:(?P<feature>{_FEATURE_SECTIONS})|(?P<fix>{_FIX_SECTIONS}))[:*\s]*")
_OTHER_SECTION = re.compile(
    r"#|[-=+*~^]{3,}\s*$|\*{0,2}[A-Z][\w -]{0,40}[:*]*\s*$|\W*(?:[Vv]ersion |Release |v)?\d+\.\d"
)
_FRAGMENT = _pattern(rf"(?:^|/)[^/]*\d\.(?:(?P<feature>{_FEATURE_SECTIONS})|(?P<fix>{_FIX_SECTIONS}))(?:\.\w+)?$")
_NEW_IN_VERSION = re.compile(r"\bversionadded\b|\.\. deprecated::|@(?:since|[Dd]eprecated)\b|DeprecationWarning")


@dataclass(frozen=True)
class Commit:
    """What shows a commit's purpose. `parent` is the tree before it."""

    message: str
    parent: Tree
    tests: Changes
    fix: Changes
    conventions: Conventions

    def labels(self, failures: str = "") -> list[str]:
        """Return those of `feature`, `library_swap` and `refactoring` that apply.

        `failures` is what the tests print without the fix. It can add `feature`, and never takes a label away.
        """
        declared = self.declared_kind()
        if declared == "fix":
            return []
        is_new = self._adds_definition() or self._adds_interface() or self._lacks_new_name(failures)
        is_refactoring = _REFACTORING_TYPE.search(self._subject) or _REFACTORING.match(self._summary)
        applies = {
            "feature": declared == "feature" or is_new,
            "library_swap": self._swaps_library(),
            "refactoring": is_refactoring,
        }
        return [label for label, is_so in applies.items() if is_so]

    @functools.cached_property
    def _subject(self) -> str:
        """The message's first line, or for the merge of a pull request the next, which is the request's title."""
        lines = [line.strip()[:_MAX_LINE] for line in self.message.splitlines() if line.strip()] or [""]
        is_merge = _MERGED_REQUEST.match(lines[0]) or _MERGED_BRANCH.match(lines[0])
        return lines[1] if is_merge and len(lines) > 1 else lines[0]

    @functools.cached_property
    def _summary(self) -> str:
        """The subject without a prefix such as "cli:", code in backquotes, and "fixes #1", which features say too."""
        return _PREFIX.sub("", _REFERENCE.sub("x", self._subject))

    @functools.cached_property
    def _source(self) -> Changes:
        return code.source_of(self.fix, self.conventions)

    @functools.cached_property
    def _changed_lines(self) -> dict[str, list[str]]:
        """The lines that the fix adds to the source, under "+", and that it removes, under "-"."""
        lines: dict[str, list[str]] = {"+": [], "-": []}
        for _, sign, text in diffs.changed_lines(splits.before_fix(self.parent, self.tests, self.fix), self._source):
            lines[sign].append(text)
        return lines

    @functools.cached_property
    def _new_names(self) -> set[str]:
        return code.new_names(self.parent, self.tests, self._source, self.conventions)

    def declared_kind(self) -> Kind | None:
        """Return what the author calls the commit. A type beats the change log, which beats the subject's words."""
        if _FIX_TYPE.search(self._subject):
            return "fix"
        if _FEATURE_TYPE.search(self._subject):
            return "feature"
        if len(kinds := self._kinds_in_change_log()) == 1:
            return kinds.pop()
        if _FIX_WORDS.search(re.split(r",| and ", self._summary)[0]) or _REFERENCE.match(self._subject.strip("`")):
            return "fix"
        if _FEATURE_WORDS.search(self._summary):
            return "feature"
        says_fix = _FIX_WORDS.search(self._summary) or re.search(r"(?i)\bregression\b(?! test)", self.message)
        return "fix" if says_fix else None

    def _kinds_in_change_log(self) -> set[Kind]:
        """Return the kinds of the change log's sections that the commit adds to, and of its new news fragments."""
        found: list[re.Match[str] | None] = []
        for path, file in self.fix.items():
            if file and path not in self.parent:
                found.append(_FRAGMENT.search(path))
            if file and splits.is_change_log(path):
                old = set(code.text_of(self.parent.get(path)).splitlines())
                section, is_heading = None, False
                for line in (line[:_MAX_LINE] for line in code.text_of(file).splitlines() if line.strip()):
                    is_underline = is_heading and not any(map(str.isalnum, line))
                    is_heading = bool(_SECTION.fullmatch(line) or _OTHER_SECTION.match(line))
                    if is_heading and not is_underline:
                        section = _SECTION.fullmatch(line)
                    elif not is_heading and line not in old and len(line) < _MAX_LINE:
                        found.append(section)
        return {"feature" if match["feature"] else "fix" for match in found if match}

    def _adds_definition(self) -> bool:
        """Return whether the subject starts with "Add", and the fix defines a public name that its files lacked."""
        if not _ADDS.match(self._summary):
            return False
        old_source = "\n".join(code.text_of(self.parent.get(path)) for path in self._source)
        before, added = self.conventions.defined_names(old_source), set()
        for line in self._changed_lines["+"]:
            if line.rstrip()[-1:] in ":({":
                added |= self.conventions.defined_names(line)
        return any(map(code.DISTINCTIVE_NAME.fullmatch, added - before))

    def _adds_interface(self) -> bool:
        """Return whether the fix marks something as new, or adds a name or a parameter that only new tests use."""
        added, removed = ("\n".join(self._changed_lines[sign]) for sign in "+-")
        if len(_NEW_IN_VERSION.findall(added)) > len(_NEW_IN_VERSION.findall(removed)):
            return True
        tests = "\n".join(diffs.lines_with("+", self.parent, self.tests))
        passed = set(re.findall(r"[(,]\s*(\w+)=(?!=)", tests))
        accepted = set(re.findall(r"[(,]\s*(\w+)(?:=(?!=)|: [^=\n]{1,80} = )", added))
        parameters = {name for name in passed & accepted if code.DISTINCTIVE_NAME.fullmatch(name)}
        new = self._new_names & code.words([tests])
        new |= parameters - code.existing_words(self.parent, self._source)
        return bool(new - code.existing_words(self.parent, self.tests))

    def _lacks_new_name(self, failures: str) -> bool:
        """Return whether the tests fail because a name is missing that the fix brings."""
        lacking = code.words(filter(self.conventions.is_missing_name_error, failures.splitlines()))
        if not lacking:
            return False
        new_words = code.words(self._changed_lines["+"]) - code.existing_words(self.parent, self._source)
        return bool(lacking & (new_words | self._new_names))

    def _swaps_library(self) -> bool:
        """Return whether the fix drops a dependency from a manifest and from its imports, and imports something new."""
        manifests = {path: file for path, file in self.fix.items() if self.conventions.is_manifest(path)}
        if not manifests:
            return False
        before = _lower_words(code.text_of(self.parent.get(path)) for path in manifests)
        dropped = before - _lower_words(map(code.text_of, manifests.values()))
        old, new = (_lower_words(filter(self.conventions.is_import, self._changed_lines[sign])) for sign in "-+")
        return bool(dropped & (old - new) and new - old - {"import", "from", "as"})


def _lower_words(texts: Iterable[str]) -> set[str]:
    """A package and its module may differ in case."""
    return code.words(text.lower() for text in texts)
