"""Write one task's bug report, and check it by a second reading, test by test, in a conversation of its own."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable

from pytest_commitarena.agent.conversation import ChatModel, Conversation, Trajectory
from pytest_commitarena.errors import ArenaError, InputError
from pytest_commitarena.mining.helper_model import HelperModel
from pytest_commitarena.mining.prompts.describe import MAX_FAILURES
from pytest_commitarena.mining.prompts.issues import MAX_TEXT, with_issue
from pytest_commitarena.scoring import hidden_tests, leaks, verdict
from pytest_commitarena.scoring.hidden_tests import terms
from pytest_commitarena.scoring.outcomes import failure_output
from pytest_commitarena.scoring.runner import SuiteRun, function_of, unit_of
from pytest_commitarena.scoring.task_env import TaskEnv
from pytest_commitarena.tasks import code, diffs
from pytest_commitarena.tasks.model import WRITTEN_BY, Issue, Task, in_prompt_order, to_changes
from pytest_commitarena.util.text import printable
from pytest_commitarena.util.trees import File

MAX_TESTS = 500
"""Test functions that one report can cover. Any others are not scored with it."""
_MAX_TITLE, _MAX_SHOWN_DIFF, _MAX_DIFF = 200, 20_000, 16 << 20
_DIFF_FILE = "new-tests.diff"
_THINKING = re.compile(r"\A.*</think(?:ing)?>", re.DOTALL)
_FINDING = re.compile(r"^\W*(\d{1,4})(?:\W{1,3}(\d{1,4}))?\W+(stated|old|open)\b", re.MULTILINE | re.IGNORECASE)
_AMENDED = re.compile(r"<issue>(.*)</issue>", re.DOTALL)


class NoReport(ArenaError):
    """The model did not end with a reply that is a report."""


class ReportConversations:
    """The writing and the second reading of one task's report."""

    def __init__(self, helper: HelperModel, task_env: TaskEnv) -> None:
        """Run the tests without the fix. Raises `BrokenTask` if they pass, or if the sandbox shows the fix."""
        self._helper, self._task_env = helper, task_env
        leaks.require_none(task_env)
        unchanged = verdict.run_unchanged(task_env)
        task = hidden_tests.as_scored(task_env.task, task_env.conventions)
        self._failures = failure_output(unchanged, in_prompt_order(task), MAX_FAILURES)
        self._terms = terms.untold(task_env.task, task_env.parent.tree, self._failures, task_env.conventions, "")
        self._changes = {
            path: file
            for path, file in to_changes(task.tests).items()
            if task.split.is_test(path) or task_env.embeds_tests(path)  # A manifest may hint at the fix.
        }
        self._failing = list(dict.fromkeys(function_of(test, task_env.conventions) for test in in_prompt_order(task)))
        new = self._new_tests(task, unchanged) or self._failing
        self._tests, self._unread = new[:MAX_TESTS], new[MAX_TESTS:]

    def write(self, model: ChatModel) -> Task:
        """Return the task with its report. Raises `NoReport`, `BudgetExhausted` or `ProviderError`."""
        draft = self._draft(model)
        issue, findings = self._read_again(model, draft)
        labels = []
        if findings:
            open_tests = [test for number, test in enumerate(self._tests, 1) if findings.get(number, "open") == "open"]
            shows_bug = "stated" in findings.values()
            issue = dataclasses.replace(issue, open_tests=[*open_tests, *self._unread] if shows_bug else self._failing)
        else:
            labels.append("issue_unchecked")
        names = {test.rpartition("::")[2] for test in self._tests}
        if any(name.lower().startswith("test") for name in names & code.words([issue.text])):
            labels.append("issue_copies_tests")
        task_env = self._task_env
        return with_issue(task_env.task, task_env.parent.tree, issue, task_env.conventions, labels)

    def _draft(self, model: ChatModel) -> Issue:
        drafts: list[Issue] = []

        def read(reply: str, conversation: Conversation) -> None:
            drafts.append(self._as_issue(reply))
            if len(drafts) == 1 and not any(message["role"] == "tool" for message in conversation.trajectory.messages):
                raise InputError("You have run nothing. Read the tests, run your examples, and give the issue again.")

        self._converse(model, "writer.txt", "", read)
        if not drafts:
            raise NoReport(
                "No reply was a report. Choose another model, or ask again with --retry; for replies that are cut off, "
                "raise `max-tokens`."
            )
        return drafts[-1]

    def _read_again(self, model: ChatModel, draft: Issue) -> tuple[Issue, dict[int, str]]:
        """Return the issue as amended, and what was found for each test, by its number."""
        issue, findings = draft, dict[int, str]()
        numbers = range(1, len(self._tests) + 1)

        def read(reply: str, _: Conversation) -> None:
            nonlocal issue
            reply = _THINKING.sub("", reply)
            if amended := _AMENDED.search(reply):
                issue = self._as_issue(amended[1])
            elif "<issue>" in reply:
                raise InputError("The issue has no end. Give all of it, and then </issue>.")
            for first, last, finding in _FINDING.findall(_AMENDED.sub("", reply)):
                findings.update(dict.fromkeys(numbers[int(first) - 1 : int(last or first)], finding.lower()))
            if missing := [str(number) for number in numbers if number not in findings]:
                raise InputError(f"Give a line such as `{missing[0]}: stated` for each of: {', '.join(missing)}.")

        self._converse(
            model, "reader.txt", f"This is the issue:\n\n<issue>\n{draft.title}\n\n{draft.body}\n</issue>", read
        )
        return issue, findings

    def _converse(self, model: ChatModel, system: str, end: str, read: Callable[[str, Conversation], None]) -> None:
        task_env, helper = self._task_env, self._helper
        with task_env.open() as workspace:
            whole_diff = diffs.display(task_env.parent.tree, self._changes, _MAX_DIFF)
            workspace.sandbox.put(workspace.sandbox.root, {_DIFF_FILE: File(whole_diff.encode())})
            workspace.start_services()
            problem = f"{self._material(f'{workspace.sandbox.root}/{_DIFF_FILE}')}\n\n{end}".strip()
            conversation = Conversation(model, helper.prompt(__package__, system), problem, Trajectory())
            helper.answer(conversation, workspace, lambda reply: read(reply, conversation))

    def _material(self, diff_file: str) -> str:
        task_env, task = self._task_env, self._task_env.task
        text = self._helper.prompt(
            __package__,
            "material.txt",
            tests="\n".join(f"{number}. {test[:300]}" for number, test in enumerate(self._tests, 1)),
            command=task_env.runner.command(task, in_prompt_order(task)),
            failures=self._failures,
            diff_file=diff_file,
            diff=diffs.display(task_env.parent.tree, self._changes, _MAX_SHOWN_DIFF),
        )
        if self._terms:
            text += f"\n\nThe tests use these names and texts, which seem to be new:\n\n{terms.listed(self._terms)}"
        if task.structure and task.structure.private_names:
            text += f"\n\nLeave out these private names and their tests: {', '.join(task.structure.private_names)}."
        return text

    def _new_tests(self, task: Task, unchanged: SuiteRun) -> list[str]:
        """Return the failing functions, less those that did not load and that no changed file names."""
        changed = "\n".join(map(code.text_of, self._changes.values()))
        found = []
        for test in in_prompt_order(task):
            function = function_of(test, self._task_env.conventions)
            is_in_changed_file = self._task_env.source.path(unit_of(test)) in self._changes
            if test in unchanged.outcomes or is_in_changed_file or re.split(r"::|\.", function)[-1] in changed:
                found.append(function)
        return list(dict.fromkeys(found))

    def _as_issue(self, reply: str) -> Issue:
        """Raises `InputError`, for the model, if the reply is no title and text of a usable length."""
        text = printable(_THINKING.sub("", reply)).strip()
        title, _, body = re.sub(r"(?s)\A(`{3,})\w*\n(.*)\n\1\Z", r"\2", text).strip().partition("\n")
        title = re.sub(r"(?i)^(?:#+ )?(?:\*\*)?(?:title:)?(?:\*\*)?|\*\*$", "", title.strip()).strip()
        if not (title and body.strip()) or len(title) > _MAX_TITLE or title.endswith(":"):
            raise InputError("Give the issue alone: a short title on the first line, an empty line, and then the text.")
        if len(body) > MAX_TEXT:
            raise InputError(f"The issue has {len(body):,} characters. Give it again, in at most {MAX_TEXT:,}.")
        return Issue(WRITTEN_BY + self._helper.name, title, body.strip())
