"""Keep from models, pages and exports the credentials that a team has since removed from its repository.

A file stays, with `removed` in place of each secret, as tests may load it. Only a file that is all key is left out.

A value that the repository still has, or that the task's test code spells, is shown. So are credentials in source
other than settings, in a submodule or in a task folder, and a password cut from an ordinary file that still exists.
"""

from __future__ import annotations

import dataclasses
import functools
import io
import posixpath
import re
import zlib
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from pytest_commitarena.errors import InputError
from pytest_commitarena.tasks import diffs
from pytest_commitarena.tasks.conventions import Conventions
from pytest_commitarena.tasks.model import Edit, Task, to_changes, to_edits
from pytest_commitarena.tasks.repos import git, snapshots
from pytest_commitarena.tasks.splits import data_files
from pytest_commitarena.util import trees
from pytest_commitarena.util.trees import File, Tree

if TYPE_CHECKING:
    from pytest_commitarena.tasks.repos.repository import Repository

REMOVED = "removed"
"""What stands in place of a secret."""

_DOTENV = re.compile(r"\.env(?:rc|[._-].*)?|.*\.env(?:\..*)?|env\.[a-z]{5,}")
_KEYS = re.compile(r"id_(?:rsa|\w*dsa|ed25519)|.*\.(?:key|p12|pfx|jks|keystore)|\.(?:netrc|pgpass|htpasswd)")
_LOGINS = re.compile(
    r"\.pypirc|(?:.*[._-])?(?:secrets?|credentials)(?:(?:[._-].*)?\.(?:json|ya?ml|toml|ini|cfg|conf|properties|txt))?"
)
_EXAMPLE = re.compile(r"(?<![a-z])(?:example|sample|template|dist)(?![a-z])")
_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASS|PW|CREDENTIAL|SALT|AUTH(?!OR)", re.IGNORECASE)
_PLAIN_WORD = re.compile(r"(?:[A-Z]?[a-z]{1,12}|[A-Z]{1,12})\d?|\d{1,5}")
_PRIVATE_KEY = re.compile(r"PRIVATE KEY(?: BLOCK)?-----(?:\s|\\[rn])*+(\w[\w+/=\\-]{7,}(?:\s+[\w+/=]{16,})*)")
_MAX_BYTES = 1 << 20


def is_credentials_file(path: str) -> bool:
    """Return whether a file is named like one that holds credentials, and not like an example of one."""
    name = posixpath.basename(path).lower()
    return any(kind.fullmatch(name) for kind in (_DOTENV, _KEYS, _LOGINS)) and not _EXAMPLE.search(name)


class TaskCleaner:
    """Takes out of stored tasks the credentials that their repositories no longer have. Only the controller has one.

    It reads each clone as it is now, even on a resume: a secret that the team has withdrawn must not be sent again.
    """

    def __init__(self, conventions: Conventions, clone: str | None = None) -> None:
        """`clone` is tried before a task's own repository."""
        self._conventions, self._clone = conventions, clone
        self._repositories: dict[str, Repository] = {}
        self.removed: set[str] = set()
        """The secrets that were taken out so far, and the lines that held them."""

    def clean(self, task: Task) -> Task:
        """Return `task` as it may be shown. The result must not replace a stored task."""
        if task.kind != "commit":
            return task
        is_unchecked = task.stand_ins is None
        for source in filter(None, [self._clone, task.repo, "."]):
            with suppress(KeyError, InputError):
                repository = self._open(source)
                parent = repository.view(task.tree)
                for later in repository.later_trees(task.commit or "", of_branch=is_unchecked):
                    task = without_removed(task, parent, later, self._conventions, self.removed)
                break
        if task.stand_ins is not None:
            return task
        # No later tree can be had, so every file of credentials outside the tests is taken to be gone.
        parent = trees.unpack(zlib.decompress(snapshots.find(task, self._clone)))
        fixed = trees.apply(parent, to_changes([*task.tests, *task.fix]))
        later = {path: fixed[path] for path in fixed if task.split.is_test(path) or not is_credentials_file(path)}
        return without_removed(task, parent, later, self._conventions, self.removed)

    def _open(self, source: str) -> Repository:
        from pytest_commitarena.tasks.repos.repository import Repository

        if source not in self._repositories:
            self._repositories[source] = Repository(source)
        return self._repositories[source]


def removed_secrets(tasks: Iterable[Task], conventions: Conventions, clone: str | None = None) -> set[str]:
    """Return the texts that a `TaskCleaner` takes out of `tasks`, as far as they can be known without a download."""

    def if_at_hand(source: str | None) -> str | None:
        return source if source and git.is_at_hand(source) else None

    cleaner = TaskCleaner(conventions, if_at_hand(clone))
    for task in tasks:
        with suppress(InputError, OSError, ValueError, zlib.error):
            cleaner.clean(dataclasses.replace(task, repo=if_at_hand(task.repo)))
    return cleaner.removed


def without_removed(
    task: Task, parent: Tree, later: Tree, conventions: Conventions, removed: set[str] | None = None
) -> Task:
    """Return `task` without the credentials that the tree `later` no longer has. Its `tree` stays, with `stand_ins`.

    The secrets, and the lines that held them, are added to `removed`.
    """
    stand_ins, cleaner = to_changes(task.stand_ins or []), _FileCleaner(task, parent, later, conventions)
    for path in filter(cleaner.may_have_lost_secrets, parent):
        file = stand_ins.get(path, parent[path])
        if file and (stand_in := cleaner.clean(path, file)) != file:
            stand_ins[path] = stand_in
    tests, fix = cleaner.clean_edits(task.tests), cleaner.clean_edits(task.fix)
    if not cleaner.paths:
        return dataclasses.replace(task, stand_ins=to_edits(stand_ins))
    if removed is not None:
        removed.update(cleaner.secrets, cleaner.lines)
    recipe = task.environment.recipe
    variables = {name: cleaner.clean_value(value) for name, value in recipe.test_env.items()}
    return dataclasses.replace(
        task,
        stand_ins=to_edits(stand_ins),
        tests=tests,
        fix=fix,
        prompt=diffs.without_files(task.prompt, cleaner.paths.__contains__),
        fix_diff=diffs.without_files(task.fix_diff, cleaner.paths.__contains__),
        environment=dataclasses.replace(task.environment, recipe=dataclasses.replace(recipe, test_env=variables)),
    )


def with_stand_ins(task: Task, tree: Tree) -> Tree:
    """Return the task's `tree` as a model may see it."""
    return trees.apply(tree, to_changes(task.stand_ins)) if task.stand_ins else tree


class _FileCleaner:
    """Takes out of one task's files the secrets that a later tree lacks, and remembers what it took."""

    def __init__(self, task: Task, parent: Tree, later: Tree, conventions: Conventions) -> None:
        self._task, self._parent, self._later, self._conventions = task, parent, later, conventions
        self.secrets: set[str] = set()
        self.lines: set[str] = set()
        """The lines from which something was taken."""
        self.paths: set[str] = set()
        """The files from which something was taken."""

    def may_have_lost_secrets(self, path: str) -> bool:
        """Return whether a file is worth reading: it is gone or named like credentials. Of code, only settings are."""
        if self._conventions.is_code(path) and not self._is_dotenv(path):
            is_settings = re.search("settings|config|secret|credential", posixpath.basename(path).lower())
            return bool(is_settings) and path not in self._later and not self._task.split.is_test(path)
        return path not in self._later or is_credentials_file(path)

    def clean(self, path: str, file: File) -> File | None:
        """Return what may be shown of a file, or None if nothing may."""
        if not self.may_have_lost_secrets(path) or file.mode == trees.LINK or self._later.get(path) == file:
            return file
        stand_in = self._stand_in(path, file)
        if stand_in != file:
            self.paths.add(path)
            lost = set(file.data.splitlines()).difference(stand_in.data.splitlines() if stand_in else ())
            self.lines.update(line.decode(errors="replace").strip() for line in lost)
        return stand_in

    def clean_edits(self, edits: list[Edit]) -> list[Edit]:
        """Return `edits` with each file cleaned, and without those of which nothing may be shown."""
        cleaned = []
        for edit in edits:
            if (file := edit.file()) is None:
                cleaned.append(edit)
            elif stand_in := self.clean(edit.path, file):
                cleaned += to_edits({edit.path: stand_in})
        return cleaned

    def clean_value(self, value: str) -> str:
        """Return a variable's value without the secrets that were taken out of files, from which mining may have it."""
        return REMOVED if value in self.secrets else _without(value, filter(_looks_random, self.secrets))

    def _stand_in(self, path: str, file: File) -> File | None:
        if _is_key(path, file):
            is_kept = path in self._later and self._task.split.is_test(path)
            return file if is_kept or self._is_loaded(path) or file.data in self._public else None
        if len(file.data) > _MAX_BYTES or b"\0" in file.data:
            return file
        text = file.data.decode(errors="surrogateescape")
        if self._is_dotenv(path):
            text = self._clean_dotenv(text)
        else:
            text = _without(text, self._take(self._suspects(path, text)))
        return File(text.encode(errors="surrogateescape"), file.mode)

    def _suspects(self, path: str, text: str) -> set[str]:
        """Return what may be secrets in a file. Tests' data is full of made-up ones, so less counts there."""
        found, is_test = set(_PRIVATE_KEY.findall(text)), self._task.split.is_test(path)
        is_named = is_credentials_file(path)
        if is_test and not is_named:
            return found
        found.update(filter(_could_be_password, _tokens_in(text)))
        if is_test and (path in self._later or self._is_loaded(path)):
            return found
        is_code = self._conventions.is_code(path) or text.startswith("#!")
        found.update(filter(_could_be_password, _passwords_in(text, is_code)))
        if is_named and path not in self._later and not (is_code or "{{" in text):
            found.update(word for word in re.findall(r"[\w+/.-]{8,}", text) if re.search(r"\d[A-Za-z]+\d", word))
        return found

    def _clean_dotenv(self, text: str) -> str:
        """Keep only the values that are plain words, under a name that is no secret's. No detector need fire."""
        from dotenv.parser import parse_stream

        lines = []
        for binding in parse_stream(io.StringIO(text)):
            line = binding.original.string
            name, _, rest = line.partition("=") if "=" in line else ("", "", line)  # A comment may hold a variable.
            value = binding.value or rest.strip()
            suspects = {*_tokens_in(line), *filter(_looks_random, rest.split())}
            if value and _SECRET_NAME.search(name) and not re.fullmatch(rf"(?i)\d|true|false|{REMOVED}", value):
                suspects.add(value)
            if not self._take(suspect.strip("\"'") for suspect in suspects):
                lines.append(line)
            elif binding.key and binding.value is not None:
                lines.append(f"{binding.key}={REMOVED}\n")
        return "".join(lines)

    def _take(self, suspects: Iterable[str]) -> set[str]:
        """Return the suspects that are not public, and remember them."""
        secrets = {text for text in suspects if text.encode(errors="surrogateescape") not in self._public}
        self.secrets |= secrets
        return secrets

    def _is_dotenv(self, path: str) -> bool:
        name = posixpath.basename(path).lower()
        is_code = self._conventions.is_code(name) and not name.endswith(self._conventions.shell_endings)
        if is_code or name.endswith((".json", ".yaml", ".yml")):
            return False
        return bool(_DOTENV.fullmatch(name)) and is_credentials_file(path)

    def _is_loaded(self, path: str) -> bool:
        return bool(self._finder.tests_that_name(path))

    @functools.cached_property
    def _test_code(self) -> Tree:
        split = self._task.split
        code = {path: self._parent[path] for path in self._parent if split.is_test(path)} | to_changes(self._task.tests)
        return {path: file for path, file in code.items() if file and self._conventions.is_code(path)}

    @functools.cached_property
    def _finder(self) -> data_files.Finder:
        task = self._task
        return data_files.Finder(self._test_code, task.split, task.environment.recipe, task.root, self._conventions)

    @functools.cached_property
    def _public(self) -> bytes:
        """All that the later tree holds, and the code of the task's tests, which is shown in any case."""
        files = (file for tree in (self._later, self._test_code) for file in tree.values())
        return b"\n".join(file.data for file in files if len(file.data) <= _MAX_BYTES)


def _is_key(path: str, file: File) -> bool:
    """Return whether the whole file is a secret. An empty one, or a template for one, is not."""
    if _KEYS.fullmatch(posixpath.basename(path).lower()) and is_credentials_file(path):
        return len(file.data) >= 8 and not file.data.startswith((b"{{", b"#!"))
    return file.data.startswith(b"-----BEGIN") and b"PRIVATE KEY" in file.data[:50]


def _looks_random(value: str) -> bool:
    """Return whether a value has more than plain words and small numbers, unlike `Europe/Berlin`."""
    return len(value) >= 8 and not all(map(_PLAIN_WORD.fullmatch, re.findall(r"[A-Za-z0-9]+", value)))


def _could_be_password(value: str) -> bool:
    """Return whether a value is neither a stock password such as `postgres`, nor prose, nor a placeholder."""
    return len(value) >= 8 and not (_PLAIN_WORD.fullmatch(value) or re.search(r"^[$%<]|[\s{(]", value))


def _without(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, REMOVED)
    return text


@functools.lru_cache(maxsize=2000)
def _tokens_in(text: str) -> frozenset[str]:
    """Return what detect-secrets knows by its form. `analyze_string` never tries a token online."""
    from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class
    from detect_secrets.plugins.base import RegexBasedDetector

    found: set[str] = set()
    detectors: dict[str, type] = get_mapping_from_secret_type_to_class()
    for detector in detectors.values():
        if issubclass(detector, RegexBasedDetector) and not detector.__name__.startswith(("IPPublic", "PrivateKey")):
            for part in set(detector().analyze_string(text)):  # It may be only the start of a token.
                found.update(re.findall(rf"{re.escape(part)}[\w+=.-]*", text))
    return frozenset(found)


@functools.lru_cache(maxsize=2000)
def _passwords_in(text: str, is_code: bool) -> frozenset[str]:
    """Return the values that detect-secrets finds under a name such as `password`. In code they must be quoted."""
    from detect_secrets.plugins import keyword

    found: set[str] = set()
    for line in filter(_SECRET_NAME.search, text.splitlines()):
        line = re.sub(r"(?i)token(?=\W?\s*[:=])", "secret", line[:1000])  # It does not know this name.
        detect = functools.partial(keyword.KeywordDetector().analyze_string, line)
        quoted = set(detect(keyword.QUOTES_REQUIRED_DENYLIST_REGEX_TO_GROUP))
        found.update(quoted if quoted or is_code else detect(keyword.CONFIG_DENYLIST_REGEX_TO_GROUP))
    return frozenset(found)
