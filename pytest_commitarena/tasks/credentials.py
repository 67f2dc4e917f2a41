"""Keep from models, pages and exports the credentials that a team has since removed from its repository.

A file stays, with `removed` in place of each secret, as tests may load it. Only a file that is all key is left out.
"""

from __future__ import annotations

import dataclasses
import functools
import io
import posixpath
import re
from collections.abc import Iterable

from pytest_commitarena.tasks import data_files, diffs
from pytest_commitarena.tasks.conventions import ALL
from pytest_commitarena.tasks.model import Edit, Task, to_changes, to_edits
from pytest_commitarena.util import trees
from pytest_commitarena.util.trees import File, Tree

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


def without_removed(task: Task, parent: Tree, later: Tree | None, found: set[str] | None = None) -> Task:
    """Return `task` without the credentials that the tree `later` no longer has. Its `tree` stays, with `stand_ins`.

    If no later tree can be had, no file of credentials outside the tests is taken to be in it. The secrets, and the
    lines that held them, are added to `found`.
    """
    if later is None:
        files = trees.apply(parent, to_changes([*task.tests, *task.fix]))
        later = {path: files[path] for path in files if task.split.is_test(path) or not is_credentials_file(path)}
    stand_ins, cleaner = to_changes(task.stand_ins or []), _Cleaner(task, parent, later)
    for path in filter(cleaner.may_have_lost_secrets, parent):
        file = stand_ins.get(path, parent[path])
        if file and (stand_in := cleaner.clean(path, file)) != file:
            stand_ins[path] = stand_in
    tests, fix = cleaner.clean_edits(task.tests), cleaner.clean_edits(task.fix)
    if not cleaner.paths:
        return dataclasses.replace(task, stand_ins=to_edits(stand_ins))
    if found is not None:
        found.update(cleaner.secrets, cleaner.lines)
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


class _Cleaner:
    """Takes out of one task's files the secrets that a later tree lacks, and remembers what it took."""

    def __init__(self, task: Task, parent: Tree, later: Tree) -> None:
        self._task, self._parent, self._later = task, parent, later
        self.secrets: set[str] = set()
        self.lines: set[str] = set()
        """The lines from which something was taken."""
        self.paths: set[str] = set()
        """The files from which something was taken."""

    def may_have_lost_secrets(self, path: str) -> bool:
        """Return whether a file is worth reading: it is gone or named like credentials. Of code, only settings are."""
        if path.endswith(ALL.code_endings) and not _is_dotenv(path):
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
        text = self._clean_dotenv(text) if _is_dotenv(path) else _without(text, self._take(self._suspects(path, text)))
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
        is_code = path.endswith(ALL.code_endings) or text.startswith("#!")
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

    def _is_loaded(self, path: str) -> bool:
        return bool(self._finder.tests_that_name(path))

    @functools.cached_property
    def _test_code(self) -> Tree:
        split = self._task.split
        code = {path: self._parent[path] for path in self._parent if split.is_test(path)} | to_changes(self._task.tests)
        return {path: file for path, file in code.items() if file and path.endswith(ALL.code_endings)}

    @functools.cached_property
    def _finder(self) -> data_files.Finder:
        return data_files.Finder(self._test_code, self._task.split, self._task.environment.recipe, self._task.root)

    @functools.cached_property
    def _public(self) -> bytes:
        """All that the later tree holds, and the code of the task's tests, which is shown in any case."""
        files = (file for tree in (self._later, self._test_code) for file in tree.values())
        return b"\n".join(file.data for file in files if len(file.data) <= _MAX_BYTES)


def _is_dotenv(path: str) -> bool:
    name = posixpath.basename(path).lower()
    is_other = name.endswith((*ALL.code_endings, ".json", ".yaml", ".yml")) and not name.endswith(ALL.shell_endings)
    return bool(_DOTENV.fullmatch(name)) and is_credentials_file(path) and not is_other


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
