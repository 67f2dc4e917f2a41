"""The tables of settings in docs/reference.md. `python -m tests.support.settings_page` writes them anew."""

import itertools
from pathlib import Path

from pytest_commitarena.settings import OPTIONS, Settings, flag

PAGE = Path(__file__).parents[2] / "docs/reference.md"
START = "### General\n"


def tables():
    lines = []
    for group, fields in itertools.groupby(OPTIONS, lambda field: OPTIONS[field].group):
        lines += [f"### {group}", "", "| Setting | Default | Meaning |", "|---|---|---|", *map(_row, fields), ""]
    return "\n".join(lines)


def _row(field):
    option, default = OPTIONS[field], getattr(Settings(), field)
    shown = f"{default >> 30}g" if field == "memory" else f"{default:g}" if isinstance(default, float) else default
    text = option.help.replace("<", "\\<")
    if option.shape in ("pairs", "repeated"):
        text += "; repeatable"
    usage = f"{flag(field)} {option.metavar}".strip()
    return f"| `{usage}` | {f'`{shown}`' if default or shown == '0' else ''} | {text} |"


if __name__ == "__main__":
    PAGE.write_text(PAGE.read_text().partition(START)[0] + tables())
