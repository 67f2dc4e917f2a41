import datetime

import pytest

from pytest_commitarena.errors import ArenaError
from pytest_commitarena.settings import loader, read_flags
from pytest_commitarena.tasks.recipe import Recipe, recipe_from

TEXT = """\
python: 3.10
Max_Cost: 2.5
memory: 512M
tasks: mes tâches
test-env: {A: 1, B: x=y}
test-args: -m 'not slow'
cutoff:
  a/b: 2025-03-01
models:
  - a/b
  - &shared {model: c/d, alias: café, price: [1, 2], params: {seed: 7}}
  - {<<: *shared, alias: again}
"""


@pytest.fixture
def load(tmp_path):
    def run(content, **flags):
        path = tmp_path / "my settings.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return loader.load(read_flags({"config": [str(path)], **flags}, "--"))

    return run


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_file_as_people_save_it_gives_the_clean_result(load, tmp_path, encoding, line_end):
    settings, entries = load(TEXT.replace("\n", line_end).encode(encoding))
    assert (settings.python, settings.max_cost, settings.memory) == ("3.10", 2.5, 512 << 20)
    assert (settings.tasks, settings.test_env) == ((tmp_path / "mes tâches",), {"A": "1", "B": "x=y"})
    assert settings.test_args == ("-m", "not slow")
    assert [entry.label for entry in entries] == ["a/b", "café", "again"]
    assert (entries[0].cutoff, entries[2].price, entries[2].params) == (
        datetime.date(2025, 3, 1),
        (1, 2),
        {"seed": 7},
    )


def test_a_flag_wins_and_models_picks_entries_by_alias(load):
    settings, entries = load(TEXT, max_cost=["1", "9"], models=["café, e/f"], price=["café=3,4"])
    assert settings.max_cost == 9
    assert [(entry.model, entry.price) for entry in entries] == [("c/d", (3, 4)), ("e/f", None)]


@pytest.mark.parametrize("value", ["[a, 'b,c', d]", "a, b,c,d"])
def test_tasks_are_a_list_and_a_path_may_hold_a_comma(load, tmp_path, value):
    (tmp_path / "b,c").mkdir()
    settings = load(f"tasks: {value}")[0]
    assert settings.tasks == (tmp_path / "a", tmp_path / "b,c", tmp_path / "d")


def test_a_list_under_setup_is_the_lines_of_one_command(load):
    assert load("setup: [make, make install]")[0].setup == "make\nmake install"


def test_settings_fill_the_recipe_fields_that_they_declare(load):
    assert recipe_from(load("")[0]) == Recipe()
    found = recipe_from(load("{test-command: make, junit-xml: [a.xml], services: redis, test-env: {A: b}}")[0])
    assert found == Recipe(command="make", reports=["a.xml"], services=["redis"], test_env={"A": "b"})


def test_test_args_add_up(load):
    assert load("", test_args=["tests/unit", "-m 'not slow'"])[0].test_args == ("tests/unit", "-m", "not slow")


@pytest.mark.parametrize(
    "content",
    [
        "price:\n  k: 1,2\n  k: 3,4",
        "test-env:\n  k: a\n  k: b",
        "models:\n- {model: a/b, params: {extra_body: {k: 1,\n  k: 2}}}",
    ],
)
def test_a_key_that_is_given_twice_inside_a_value_is_named(load, capsys, content):
    load(content)
    assert "my settings.yaml, line 3: `k` is given twice" in capsys.readouterr().err


def test_only_prices_and_cutoffs_that_match_nothing_are_named(load, capsys):
    content = """
    models: [a/used, {model: a/left, alias: out, side-models: [a/its-side]}]
    side-models: a/side
    price: {a/used: "1,2", a/left: "1,2", out: "1,2", a/side: "1,2", a/its-side: "1,2", a/usde: "1,2"}
    cutoff: {out: 2025-01-01, a/lfet: 2025-01-01}
    """
    loader.warn_of_unmatched(*load(content, models=["a/used"]))
    named = [line.partition(",")[0] for line in capsys.readouterr().err.splitlines()]
    assert named == ["warning: `price` names a/usde", "warning: `cutoff` names a/lfet"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            "repeat: 2\nmax-cots: 1",
            r"my settings.yaml, line 2: `max-cots` is not a key here. Did you mean `max-cost`",
        ),
        ("models:\n  - model: a/b\n    api_bsae: x", "line 3.*Did you mean `api-base`"),
        ("since: 03/04/2025", "line 1: `since` needs a date written year-month-day"),
        ("max-cost: .inf", "needs a number"),
        ("repeat: 1\nrepeat: 2", "given twice"),
        ("models: [a/b, a/b]", "listed twice"),
        ("models: [{alias: x}]", "needs `model`"),
        ("test-command: [make, make test]", "takes one value, not a list"),
        ("models: [", "not valid YAML"),
        ("- a", "key: value"),
        ("since: 2025-02-01\nuntil: 2025-01-01", "Swap them"),
        ("models: &a [*a]", "more than 100,000 values"),
        pytest.param("a: " + "[" * 1200, "nested too deeply", id="deep"),
        pytest.param("#" * (2 << 20), "larger than the limit", id="large"),
        (b"\x00\x01\x02", "not YAML text"),
    ],
)
def test_a_fault_is_named_with_its_place_and_remedy(load, content, message):
    with pytest.raises(ArenaError, match=message):
        load(content)
