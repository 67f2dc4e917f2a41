"""Read settings from a YAML file, and name the line of any fault."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import yaml

from pytest_commitarena.errors import InputError, TooLarge
from pytest_commitarena.settings import Option, flag, values
from pytest_commitarena.util.terminal import warn
from pytest_commitarena.util.text import nearest
from pytest_commitarena.util.userfiles import read_text

_MAX_NODES = 100_000


class YamlFile:
    """A parsed YAML file of settings, such as commitarena.yaml or a task folder's task.yaml.

    Values stay text until a setting parses them, so that the version 3.10 is not the number 3.1.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self.top: yaml.Node | None = yaml.compose(read_text(path), yaml.SafeLoader)
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise InputError(f"{path}, line {line}: this is not valid YAML ({error.problem}).") from None
        except (yaml.YAMLError, RecursionError):
            raise InputError(f"{path} is not YAML text, or is nested too deeply.") from None
        pending = [self.top]
        for _ in range(_MAX_NODES):  # Aliases let a short file describe a huge or endless one.
            if not pending:
                return
            node = pending.pop()
            if isinstance(node, yaml.CollectionNode):
                pending += [part[1] if isinstance(part, tuple) else part for part in node.value]
        raise TooLarge(f"{path} expands to more than {_MAX_NODES:,} values. Use fewer aliases.")

    def place(self, node: yaml.Node) -> str:
        return f"{self.path}, line {node.start_mark.line + 1}"

    def keys(self, node: yaml.Node | None, known: Collection[str]) -> Iterator[tuple[str, yaml.Node]]:
        """Yield each field that a mapping sets, with its value's node. Refuse a key that is unknown or repeated.

        `max-cost`, `max_cost` and `Max-Cost` are one key.
        """
        if node is None:
            return
        if not isinstance(node, yaml.MappingNode):
            raise InputError(f"{self.place(node)}: expected lines of the form `key: value`.")
        seen = set()
        for key, value in self._pairs(node):
            word = self.text(key).strip()
            field = word.lower().replace("-", "_")
            if field not in known:
                hint = nearest(flag(field), [flag(name) for name in known])
                raise InputError(f"{self.place(key)}: `{word}` is not a key here. {hint}")
            if field in seen:
                raise InputError(f"{self.place(key)}: `{word}` is given twice. Remove one.")
            seen.add(field)
            if not value.tag.endswith(":null"):
                yield field, value

    def value(self, node: yaml.Node, field: str, option: Option) -> Any:
        """Parse `node` as the value of the setting that `option` declares. Paths start at this file's folder."""
        if isinstance(node, yaml.MappingNode) and option.shape == "pairs":
            self._warn_of_repeated_keys(node)
            texts = [f"{self.text(key)}={self.text(value)}" for key, value in self._pairs(node)]
        elif isinstance(node, yaml.SequenceNode) and option.shape == "words":
            return tuple(self.text(part) for part in node.value)
        elif isinstance(node, yaml.SequenceNode) and option.shape not in ("one", "switch"):
            texts = [self.text(part) for part in node.value]
        elif isinstance(node, yaml.SequenceNode) and option.multiline:
            texts = ["\n".join(self.text(part) for part in node.value)]
        elif isinstance(node, yaml.SequenceNode) and len(node.value) > 1 and option.parse is not values.price:
            raise InputError(f"{self.place(node)}: `{flag(field)}` takes one value, not a list.")
        else:
            texts = [self.text(node)]
        return option.read(texts, f"{self.place(node)}: `{flag(field)}`", self.path.parent)

    def text(self, node: yaml.Node) -> str:
        """Return the text of a single value. A list of such values is joined with commas."""
        if isinstance(node, yaml.ScalarNode):
            return str(node.value)
        if isinstance(node, yaml.SequenceNode) and all(isinstance(n, yaml.ScalarNode) for n in node.value):
            return ",".join(part.value for part in node.value)
        raise InputError(f"{self.place(node)}: expected a single value.")

    def data(self, node: yaml.Node) -> Any:
        """Return the node's value with YAML's own types, for values that are passed on unread."""
        self._warn_of_repeated_keys(node)
        try:
            return yaml.SafeLoader("").construct_document(node)
        except (yaml.YAMLError, ValueError) as error:
            raise InputError(f"{self.place(node)}: {str(error).splitlines()[0]}.") from None

    def _warn_of_repeated_keys(self, top: yaml.Node) -> None:
        """Warn of each key that a mapping under `top` has twice. YAML keeps the last value and says nothing."""
        pending = [top]
        while pending:
            node = pending.pop()
            if isinstance(node, yaml.SequenceNode):
                pending += node.value
            elif isinstance(node, yaml.MappingNode):
                seen = set()
                for key, value in node.value:
                    pending.append(value)
                    if isinstance(key, yaml.ScalarNode) and not key.tag.endswith(":merge"):
                        if key.value in seen:
                            warn(f"{self.place(key)}: `{key.value}` is given twice, and the last counts. Remove one.")
                        seen.add(key.value)

    def _pairs(self, node: yaml.MappingNode) -> list[tuple[yaml.Node, yaml.Node]]:
        """Return a mapping's keys and values, with those of `<<: *anchor` merged in. Its own keys win."""
        own = [pair for pair in node.value if not pair[0].tag.endswith(":merge")]
        names = {self.text(key) for key, _ in own}
        merged = [value for key, value in node.value if key.tag.endswith(":merge")]
        if not all(isinstance(value, yaml.MappingNode) for value in merged):
            raise InputError(f"{self.place(node)}: `<<` takes one mapping.")
        return [pair for value in merged for pair in self._pairs(value) if pair[0].value not in names] + own
