"""Keep from models, pages and exports the credentials that a team has since removed from its repository.

A file of credentials is left out. A `.env` or another file of settings stays without its secrets, as tests may load it.
"""

from __future__ import annotations

import dataclasses
import functools
import io
import posixpath
import re
from collections.abc import Iterable

from pytest_commitarena.tasks import diffs
from pytest_commitarena.tasks.conventions import ALL
from pytest_commitarena.tasks.model import Edit, Task, to_changes, to_edits
from pytest_commitarena.util import trees
from pytest_commitarena.util.trees import File, Tree

REMOVED = "removed"
"""What stands in place of a secret."""

_DOTENV = re.compile(r"\.env(?:rc|[._-].*)?|.*\.env", re.IGNORECASE)
_EXAMPLE = re.compile(r"(?<![a-z])(?:example|sample|template|dist)(?![a-z])", re.IGNORECASE)
_KEYS = re.compile(r"id_(?:rsa|dsa|ecdsa|ed25519)|.*\.(?:key|p12|pfx|jks|keystore)", re.IGNORECASE)
_LOGINS = re.compile(
    r"\.(?:netrc|pypirc|pgpass|htpasswd|git-credentials)"
    r"|(?:.*[._-])?(?:secrets?|credentials)(?:(?:[._-].*)?\.(?:json|ya?ml|toml|ini|cfg|conf|properties|txt))?",
    re.IGNORECASE,
)
_SETTINGS = re.compile(
    r".*\.(?:json|ya?ml|toml|ini|cfg|conf|properties|xml|tfvars|pem)|\.\w+rc|.*(?:settings|config|secret|credential).*",
    re.IGNORECASE,
)
_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASS|PWD|CREDENTIAL|SALT", re.IGNORECASE)
_HARMLESS = re.compile(rf"|\d{{1,5}}|true|false|yes|no|on|off|{REMOVED}", re.IGNORECASE)
_MAX_BYTES = 64 << 10


def is_credentials_file(path: str) -> bool:
    """Return whether a file is named like one that holds credentials, and not like an example of one."""
    name = posixpath.basename(path)
    return any(kind.fullmatch(name) for kind in (_DOTENV, _KEYS, _LOGINS)) and not _EXAMPLE.search(name)


def without_removed(task: Task, parent: Tree, later: Tree | None) -> Task:
    """Return `task` without the credentials that the tree `later` no longer has. Its `tree` stays, with `stand_ins`.

    If no later tree can be had, no file of credentials outside the tests is taken to be in it.
    """
    stand_ins = to_changes(task.stand_ins or [])
    files = {path: stand_ins.get(path, parent[path]) for path in parent if _may_hold_secrets(path)}
    if later is None:
        files_now = files | to_changes([*task.tests, *task.fix])
        later = {p: f for p, f in files_now.items() if f and (task.split.is_test(p) or not is_credentials_file(p))}
    cleaner = _Cleaner(task, later)
    for path, file in files.items():
        if file and (stand_in := cleaner.clean(path, file)) != file:
            stand_ins[path] = stand_in
    tests, fix = cleaner.clean_edits(task.tests), cleaner.clean_edits(task.fix)
    if not cleaner.paths:
        return dataclasses.replace(task, stand_ins=to_edits(stand_ins))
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

    def __init__(self, task: Task, later: Tree) -> None:
        self._is_test, self._later = task.split.is_test, later
        self._secrets: set[str] = set()
        self.paths: set[str] = set()
        """The files from which something was taken."""

    def clean(self, path: str, file: File) -> File | None:
        """Return what may be shown of a file, or None if nothing may."""
        if not _may_hold_secrets(path) or file.mode == trees.LINK or self._later.get(path) == file:
            return file
        stand_in = self._stand_in(path, file)
        if stand_in != file:
            self.paths.add(path)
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
        return REMOVED if value in self._secrets else _without(value, filter(_looks_random, self._secrets))

    def _stand_in(self, path: str, file: File) -> File | None:
        name, is_gone = posixpath.basename(path), path not in self._later
        is_named = is_credentials_file(path)
        if is_named and _DOTENV.fullmatch(name):
            return self._dotenv_stand_in(file, is_gone)
        if not (is_named or is_gone) or (self._is_test(path) and not (is_named and is_gone)):
            return file
        if is_named and (is_gone or _KEYS.fullmatch(name)):
            return file if file.data in self._public else None
        if len(file.data) > _MAX_BYTES or b"\0" in file.data:
            return file
        text = file.data.decode(errors="surrogateescape")
        if _has_private_key(text) and file.data not in self._public:
            return None
        secrets = {
            secret for secret in _secrets_in(text, path.endswith(ALL.code_endings)) if not self._is_public(secret)
        }
        self._secrets |= secrets
        return File(_without(text, secrets).encode(errors="surrogateescape"), file.mode)

    def _dotenv_stand_in(self, file: File, is_gone: bool) -> File:
        """Return the file's names and public values. If the team still has the file, only secrets are taken out."""
        from dotenv.parser import parse_stream

        lines, is_changed = [], is_gone
        for binding in parse_stream(io.StringIO(file.data.decode(errors="replace"))):
            line, name, value = binding.original.string.strip(), binding.key or "", binding.value or ""
            secrets = {secret for secret in _secrets_in(line) if not self._is_public(secret)}
            is_private = not (_HARMLESS.fullmatch(value) or self._is_public(value))
            if is_private and (_SECRET_NAME.search(name) or _looks_random(value)):
                secrets.add(value)
            self._secrets |= secrets
            is_changed = is_changed or bool(secrets)
            if binding.value is None:  # A comment, or a line that is no variable.
                continue
            if secrets or (is_private and is_gone):
                value = REMOVED
            lines.append(f"{name}={value}\n" if re.fullmatch(r"[^\s#'\"]*", value) else f"{name}={value!r}\n")
        return File("".join(lines).encode(), file.mode) if is_changed else file

    def _is_public(self, value: str) -> bool:
        return value.encode(errors="surrogateescape") in self._public

    @functools.cached_property
    def _public(self) -> bytes:
        """All that the later tree's files of credentials and settings hold."""
        files = (self._later.get(path) for path in self._later if _may_hold_secrets(path))
        return b"\n".join(file.data for file in files if file)


def _may_hold_secrets(path: str) -> bool:
    name = posixpath.basename(path)
    return any(kind.fullmatch(name) for kind in (_DOTENV, _KEYS, _LOGINS, _SETTINGS))


def _looks_random(value: str) -> bool:
    """Return whether a value could be a real secret, unlike a stock password such as `postgres`."""
    return len(value) >= 8 and bool(re.search(r"\d", value) and re.search(r"[A-Za-z]", value)) and " " not in value


def _without(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, REMOVED)
    return text


def _has_private_key(text: str) -> bool:
    from detect_secrets.plugins.private_key import PrivateKeyDetector

    return any(PrivateKeyDetector().analyze_string(text))


@functools.lru_cache(maxsize=1000)
def _secrets_in(text: str, is_code: bool = False) -> frozenset[str]:
    """Return the passwords and tokens that detect-secrets finds. `analyze_string` never tries one online."""
    from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class
    from detect_secrets.plugins import keyword
    from detect_secrets.plugins.base import RegexBasedDetector

    found: set[str] = set()
    detectors: dict[str, type] = get_mapping_from_secret_type_to_class()
    for detector in detectors.values():
        if issubclass(detector, RegexBasedDetector) and detector.__name__ != "IPPublicDetector":
            for part in detector().analyze_string(text):  # It may be only the start of a token.
                found.update(re.findall(rf"{re.escape(part)}[\w+=.-]*", text))
    for line in filter(_SECRET_NAME.search, text.splitlines()):
        detect = functools.partial(keyword.KeywordDetector().analyze_string, line[:1000])
        quoted = set(detect(keyword.QUOTES_REQUIRED_DENYLIST_REGEX_TO_GROUP))
        found.update(quoted if quoted or is_code else detect(keyword.CONFIG_DENYLIST_REGEX_TO_GROUP))
    return frozenset(filter(_looks_random, found))
