"""Rewrite the table of models' release dates from the data of models.dev.

    python scripts/refresh_releases.py                  # downloads its api.json
    python scripts/refresh_releases.py api.json         # a saved copy, or another URL
    python scripts/refresh_releases.py ../models.dev    # a checkout of its repository

A date that is too early would count a fix that a model may have seen as new to it. So these are left out: names that
the data no longer has and deprecated previews, which may lead to newer models, and rows that give only a month, many
of which give that of an earlier model of the family.
"""

from __future__ import annotations

import argparse
import datetime
import json
import tomllib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx

from pytest_commitarena.models.cutoffs import is_floating_alias, normalize

API = "https://models.dev/api.json"
TABLE = Path(__file__).parents[1] / "pytest_commitarena/models/releases.toml"
# By their ids at models.dev. Resellers are left out, as they may give a name to another model.
MAKERS = ("anthropic", "openai", "google", "mistral", "xai", "zai", "moonshotai", "minimax", "alibaba", "meta")
CLOUDS = {"bedrock": ("amazon-bedrock",), "vertex": ("google-vertex", "google-vertex-anthropic")}
_DATES = ("release_date", "last_updated")
HEADER = """\
# The last day on which each model was released or updated: no training data can be later.
# Written by scripts/refresh_releases.py. Source: models.dev (https://models.dev, MIT licence, (c) 2025 models.dev).
# Data: {origin}. The newest date in this table is {newest}.
# Each date is the later of `release_date` and `last_updated`.
# [released] holds at any provider, and has no name that moves to newer models. The other sections hold at their own.
"""

Models = dict[str, dict[str, Any]]
Dates = dict[str, datetime.date]


@dataclass(frozen=True)
class Release:
    """One model's normalized name, the day of its last release or update, and whether its weights are open."""

    name: str
    date: datetime.date
    has_open_weights: bool


def read(source: str) -> dict[str, Models]:
    """Return each provider's models by id, from models.dev's data at a URL, in a file or in a checkout."""
    if source.startswith(("http://", "https://")):
        data = httpx.get(source, follow_redirects=True, timeout=60).raise_for_status().content
    elif Path(source).is_dir():
        return _read_checkout(Path(source))
    else:
        data = Path(source).read_bytes()
    return {provider: fields["models"] for provider, fields in json.loads(data).items()}


def _read_checkout(root: Path) -> dict[str, Models]:
    """Return each provider's models by id, from a checkout of models.dev's repository.

    A provider's file inherits from the file under `models/` that its `base_model` names.
    """
    found: dict[str, Models] = {}
    for provider in (*MAKERS, *(one for group in CLOUDS.values() for one in group)):
        folder = root / "providers" / provider / "models"
        for path in filter(Path.is_file, folder.rglob("*.toml")):
            fields = tomllib.loads(path.read_text("utf-8-sig"))
            if base := fields.get("base_model"):
                fields = tomllib.loads((root / "models" / f"{base}.toml").read_text("utf-8-sig")) | fields
            found.setdefault(provider, {})[path.relative_to(folder).with_suffix("").as_posix()] = fields
    return found


def sections(providers: dict[str, Models]) -> dict[str, Dates]:
    """Return the table's sections. A cloud's date is used elsewhere only for open weights that no maker lists."""
    made = _releases(providers, MAKERS)
    if not made:
        raise ValueError("it has no dated model of any maker")
    hosted = {cloud: _releases(providers, ids) for cloud, ids in CLOUDS.items()}
    open_weights = [one for releases in hosted.values() for one in releases if one.has_open_weights]
    anywhere = {
        name: date
        for name, date in (_latest_dates(open_weights) | _latest_dates(made)).items()
        if not is_floating_alias(name)
    }
    table = {"released": anywhere}
    for cloud, releases in hosted.items():
        table[cloud] = _latest_dates(one for one in releases if one.name not in anywhere and "latest" not in one.name)
    return table


def _releases(providers: dict[str, Models], ids: Iterable[str]) -> list[Release]:
    """Return the dated text models of the providers in `ids`, without deprecated previews."""
    found = []
    for provider in ids:
        for name, fields in providers.get(provider, {}).items():
            writes_text = "text" in fields.get("modalities", {}).get("output", ["text"])
            is_old_preview = fields.get("status") == "deprecated" and "preview" in name
            if writes_text and not is_old_preview and (date := _last_date(fields)):
                found.append(Release(normalize(name), date, bool(fields.get("open_weights"))))
    return found


def _last_date(fields: dict[str, Any]) -> datetime.date | None:
    """Return the later of a model's release and update dates, or None unless they give a full day."""
    with suppress(ValueError):
        return max(datetime.date.fromisoformat(str(fields[key])) for key in _DATES if key in fields)
    return None


def _latest_dates(releases: Iterable[Release]) -> Dates:
    return {one.name: one.date for one in sorted(releases, key=lambda one: one.date)}


def render(table: dict[str, Dates], origin: str) -> str:
    newest = max(date for dates in table.values() for date in dates.values())
    text = HEADER.format(origin=" ".join(origin.split()), newest=newest)
    for section, dates in table.items():
        text += f"\n[{section}]\n" + "".join(f"{json.dumps(name)} = {date}\n" for name, date in sorted(dates.items()))
    return text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", nargs="?", default=API, help="a URL, a file or a checkout (default: %(default)s)")
    parser.add_argument("--origin", help="where and when a copy was made, for the table's header")
    parser.add_argument("--out", type=Path, default=TABLE, help="the file to write (default: the package's table)")
    options = parser.parse_args()
    origin = f"its api.json on {datetime.date.today()}" if options.source == API else "a copy"
    try:
        table = sections(read(options.source))
        text = render(table, options.origin or origin)
    except (OSError, httpx.HTTPError, ValueError, LookupError, TypeError, AttributeError) as error:
        parser.error(f"{options.source} cannot be read as models.dev's data ({error}). Give its api.json or checkout.")
    try:
        options.out.write_text(text, "utf-8")
    except OSError as error:
        parser.error(f"{options.out} cannot be written ({error.strerror}). Give another --out.")
    print(f"Wrote {sum(map(len, table.values()))} dates to {options.out}.")


if __name__ == "__main__":
    main()
