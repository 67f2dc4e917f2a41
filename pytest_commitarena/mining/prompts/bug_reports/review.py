"""Check a model's reply mechanically: whether it is a report, states what the tests insist on, and copies none.

The checks compare text, so they cannot tell whether a report is true or complete. They miss a required number, a
message that the fix assembles from words, and a copied test with other names. Only English refusals are recognised.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from pytest_commitarena.mining.prompts import code
from pytest_commitarena.mining.prompts.bug_reports import request
from pytest_commitarena.mining.prompts.bug_reports.request import NewTests, new_statements, texts_in
from pytest_commitarena.tasks import splits
from pytest_commitarena.tasks.conventions import any_text_of
from pytest_commitarena.util.text import printable, shorten, some
from pytest_commitarena.util.trees import Changes

MAX_TITLE, MAX_BODY = 200, 6000
_REMOVED = "[name removed]"
_SHORTEST_BODY, _SHORTEST_LINE, _LONGEST_REPRODUCTION = 20, 10, 5
_THINKING = re.compile(r"\A.*</think(?:ing)?>", re.DOTALL)
_PREAMBLE = re.compile(r"\A(?:(?:sure|certainly|of course)\W+)?here(?:'s|\u2019s| is) .*report.*\n", re.IGNORECASE)
_FENCE = re.compile(r"\A(`{3,})\w*\n(.*)\n\1\Z", re.DOTALL)
_REFUSAL = re.compile(
    r"\A\W*(?:(?:I(?:\Wm| am) )?sorry(?:,| but)|I apologi[sz]e|as an AI\b)"
    r"|\bI(?: can\W?t| cannot| won\Wt| will not|(?:\Wm| am) (?:unable|not able) to) "
    r"(?:(?:help|assist) (?:you )?with (?:that|this)|comply|fulfil|(?:write|provide) (?:\w+ ){1,2}report)",
    re.IGNORECASE,
)
_ASSERTION = re.compile(r"\s*(?:await )?(?:(?:self\.|t\.)?assert|expect\(|require\.|t\.(?:Error|Fatal))")
_CODE = re.compile(r"\w\(|=")
_ERROR_TYPE = re.compile(r"[A-Z]\w*(?:Error|Exception|Warning)")
_KEY_OR_FLAG = re.compile(r'"-{0,2}[\w.-]+"')


@dataclass(frozen=True)
class Review:
    """A reply as a report, without the tests' names, and what is wrong with it."""

    title: str = ""
    body: str = ""
    """Empty if the reply is no report."""
    faults: list[str] = field(default_factory=list)
    """What the writer is told. No word of it comes from the fix."""
    missing: int = 0
    """How many required names and messages it lacks."""
    copies_tests: bool = False

    @property
    def rank(self) -> tuple[bool, int, bool, int]:
        """A key by which the better of two reviews is the smaller."""
        return not self.body, self.missing, self.copies_tests, len(self.faults)


class Reviewer:
    """Reviews the replies for one task."""

    def __init__(self, tests: NewTests, fix: Changes) -> None:
        self._tests, self._required = tests, required_terms(tests, fix)
        self._own_name = re.compile(rf"(?<!\w){any_text_of(tests.own_names)}(?!\w)")

    def review(self, reply: str, *, is_cut_off: bool = False) -> Review:
        title, body = _title_and_body(reply)
        if is_cut_off:
            return Review(faults=["The reply was cut off. Be shorter."])
        if _REFUSAL.search(f"{title}\n{body}"[:300]):
            return Review(faults=["The reply is a refusal. Only a description of the wanted behaviour is asked for."])
        if not title or len(body) < _SHORTEST_BODY:
            return Review(faults=["The reply is no report. It needs a title on the first line, and then the text."])
        faults = []
        if len(title) > MAX_TITLE or len(body) > MAX_BODY:
            faults.append("It is too long. Keep the title to one short line, and the text to 400 words.")
        if named := list(dict.fromkeys(self._own_name.findall(f"{title}\n{body}"))):
            faults.append(f"It names tests or their files, which a user cannot know: {some(named, 10)}.")
        if copied := self._copied_line(f"{title}\n{body}"):
            faults.append(f"It copies the tests' code. Say in words what should happen, in place of: {copied[:200]}")
        title, body = (self._own_name.sub(_REMOVED, text) for text in (title, body))
        title, body = title[:MAX_TITLE], shorten(body, MAX_BODY)
        missing = sum(not _is_stated(term, f"{title}\n{body}") for term in self._required)
        if missing:
            # All that the tests alone suggest are listed, as a shorter list would tell what the fix holds.
            absent = [term for term in self._tests.new_terms if not _is_stated(term, f"{title}\n{body}")]
            faults.append(f"It lacks these new names and texts. {request.WHICH_TERMS}\n{request.listed(absent)}")
        return Review(title, body, faults, missing, copies_tests=bool(named or copied))

    def _copied_line(self, report: str) -> str:
        """Return a new line of the tests that the report copies: an assertion, or the first of a long run of code."""
        squeezed, run = _squeezed(report), list[str]()
        for line in self._tests.added_lines:
            if len(_squeezed(line)) < _SHORTEST_LINE or self._tests.conventions.is_import(line):
                continue
            if _squeezed(line) not in squeezed:
                run = []
            elif _ASSERTION.match(line):
                return line.strip()
            elif _CODE.search(line) and line.strip() not in run:
                run.append(line.strip())
                if len(run) > _LONGEST_REPRODUCTION:
                    return run[0]
        return ""


def feedback(review: Review) -> str:
    """Return the message that asks for the report again."""
    faults = "\n\n".join(review.faults)
    return printable(f"{faults}\n\nWrite the whole report again, and reply with it alone, the title first.")


def required_terms(tests: NewTests, fix: Changes) -> list[str]:
    """Return the new names and messages that the tests insist on, as far as the fix's text shows them.

    This reads the fix, so its result is never sent to a model.
    """
    source = code.source_of(fix, tests.conventions)
    unfixed = splits.before_fix(tests.parent, tests.changes, fix)
    fixed = list(new_statements(unfixed, source, tests.conventions))
    members = {name for tokens in tests.statements for name in _members(tokens)}
    provided = code.new_names(tests.parent, tests.changes, source, tests.conventions)
    for tokens in fixed:
        for before, token, after in _with_neighbours(tokens):
            is_library_call = (before, after) == (".", "(")
            if _ERROR_TYPE.fullmatch(token) or (token in members and not is_library_call):
                provided.add(token)
            elif _KEY_OR_FLAG.fullmatch(token):
                provided |= code.words([token])
    messages = {
        min(tested, produced, key=len)
        for produced in set(texts_in(fixed))
        for tested in tests.new_texts
        if tested in produced or produced in tested
    }
    return sorted((provided & tests.new_names) | messages)


def _is_stated(term: str, report: str) -> bool:
    """Return whether the report has a name as a whole word, or a message with any line breaks."""
    return term in " ".join(report.split()) if " " in term else term in code.words([report])


def _members(tokens: list[str]) -> Iterator[str]:
    """Yield the names that a statement uses as an attribute, a keyword argument or a field."""
    for before, token, after in _with_neighbours(tokens):
        if before == "." or (before in ("(", ",", "{") and after in ("=", ":")):
            yield token


def _with_neighbours(tokens: list[str]) -> Iterator[tuple[str, str, str]]:
    return zip(["", *tokens], tokens, [*tokens[1:], ""], strict=False)


def _title_and_body(reply: str) -> tuple[str, str]:
    """Split a reply into its first line and the rest, without the model's thinking, preamble and outer markup."""
    text = _PREAMBLE.sub("", _THINKING.sub("", printable(reply)).strip()).strip()
    title, _, body = _FENCE.sub(r"\2", text).strip().partition("\n")
    title = re.sub(r"^(?:#+ )?(?:\*\*)?(?:title:)?(?:\*\*)?|\*\*$", "", title.strip(), flags=re.IGNORECASE)
    return title.strip(), body.strip()


def _squeezed(text: str) -> str:
    return re.sub(r"[\s;]", "", text).replace("'", '"')
