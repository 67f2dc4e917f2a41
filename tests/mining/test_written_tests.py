"""`mine --write-tests-with`, with scripted writers: which tests count, and that none is paid for twice."""

import json
import uuid

import pytest

from pytest_commitarena import ArenaError, mine, run_task
from pytest_commitarena.languages.conventions import BUILT_IN
from pytest_commitarena.mining.rejections import Reason
from pytest_commitarena.mining.written_tests.disguises import reword
from pytest_commitarena.registry import Registry
from pytest_commitarena.settings import loader
from pytest_commitarena.tasks.splits.imports import queries_by_ending
from tests.support.driving import Runs, flags
from tests.support.repos import check
from tests.support.scripted_mining import mine_command
from tests.support.server import runs, says

FIXED = "def boxes(items, size):\n    whole, rest = divmod(items, size)\n    return whole + has_rest(rest)\n"
FIXED += "\n\ndef has_rest(rest):\n    return rest > 0\n"


def writes(claim, name="test_rest"):
    return f"cat > tests/test_new.py <<'EOF'\nimport inspect\nimport pack\n\ndef {name}():\n    assert {claim}\nEOF"


GOOD, DONE = writes("pack.boxes(9, 4) == 3"), says("Done.")


@pytest.fixture
def fix(repo):
    start = {"pack.py": "def boxes(items, size):\n    return items // size\n", "conftest.py": ""}
    repo.commit("Start", start | {"tests/test_pack.py": check("pack", "test_even", "boxes(8, 4) == 2")})
    repo.commit("Tidy up", {"pack.py": ("def", "# Boxes.\ndef"), "README": uuid.uuid4().hex})
    return repo.commit("Fix the last box", {"pack.py": FIXED})


@pytest.fixture
def written(mined, server):
    def run(*script, **settings):
        server.scripts["w"] = script
        return mined(write_tests_with="openai/w", api_base=server.url, price=(1, 1), jobs=1, **settings)

    return run


def test_an_untested_fix_becomes_a_labelled_task_that_takes_another_right_fix(fix, written, server, options):
    [task] = written("git apply ../fix.diff; echo x > junk.py", GOOD, DONE).tasks
    assert (task.commit, task.fail_to_pass) == (fix, ["tests/test_new.py::test_rest"])
    assert (task.labels, task.test_writer) == (["written_test"], "openai/w")
    assert [edit.path for edit in task.tests] == ["tests/test_new.py"]
    assert "divmod" in server.told("w", "user")[0]
    assert len(server.requests) == 3  # The commit that is no fix cost nothing.
    server.scripts["m"] = ["sed -i 's|items // size|-(-items // size)|' pack.py"]
    assert run_task(task, "openai/m", api_base=server.url, price=(1, 1), **options).verdict == "pass"


@pytest.mark.parametrize(
    ("claim", "fault"),
    [
        ("pack.boxes(8, 4) == 2", "No test fails without the fix"),
        ("pack.boxes(9, 4) == 4", "No test fails without the fix"),
        ("(", "do not load without the fix"),
        ("pack.has_rest(1)", "need a name that the fix adds"),
        ("'whole' in pack.boxes.__code__.co_varnames", "its local names are changed"),
        ("'(items, size)' in inspect.getsource(pack).partition(':')[2]", "when the fix is reformatted"),
        ("'divmod' in inspect.getsource(pack.boxes)", "only added as comments"),
        ("pack.boxes(9, 4) == 3  # whole, rest = divmod(items, size)", "quote the fix"),
    ],
)
def test_a_test_that_does_not_count_is_sent_back(fix, written, server, claim, fault):
    [task] = written(writes(claim), DONE, GOOD, DONE).tasks
    assert fault in server.told("w", "user")[1]
    assert task.tests[0].text.endswith("pack.boxes(9, 4) == 3\n")


def test_a_model_that_gives_no_test_is_asked_again_only_with_retry(fix, written, server):
    for settings in ({}, {}, {"test_timeout": 21}):
        assert written(says("It is only a matter of looks."), **settings).reasons[fix] == Reason.NO_WRITTEN_TEST
    assert len(server.requests) == 1
    assert written(GOOD, DONE, retry=True).tasks


def test_the_cap_keeps_the_replies_and_the_next_command_goes_on(fix, repo, server, options, tmp_path):
    server.scripts["w"] = [runs(GOOD, usage={"prompt_tokens": 1000, "completion_tokens": 8500}), DONE]
    settings = {"write_tests_with": "openai/w", "api_base": server.url, "price": (1, 1), "python": "current", **options}
    with pytest.raises(ArenaError, match="Raise `max-cost`"):
        mine(repo.path, max_cost=0.015, max_tokens=9000, **settings)
    assert len(mine(repo.path, **settings)) == 1
    assert len(server.requests) == 2


def test_the_command_and_the_report_name_the_writer(fix, repo, server, options, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    server.scripts["w"] = [GOOD, DONE]
    words = [repo.path, f"--out={tmp_path / 'tasks'}", "--python=current", *flags(options)]
    assert "add --write-tests-with MODEL" in mine_command(capsys, *words).text
    words += ["--write-tests-with=openai/w", "--price=openai/w=1,1"]
    assert "must write the tests of 1" in mine_command(capsys, *words, "--dry-run").text
    assert not server.requests
    assert "openai/w worked on 1 untested commit, for $0.00" in mine_command(capsys, *words).text
    arena = Runs(tmp_path, tmp_path / "tasks", server, options)
    assert "wrote the tests of 1 task and also competes" in arena(["w"]).text
    report = json.loads((arena.out / "report.json").read_text())
    assert report["leaderboard"][0]["groups"]["written tests"]["attempts"] == 1


@pytest.mark.parametrize(
    ("ending", "source", "expected"),
    [
        (
            ".py",
            "def f(a):\n    b = a\n    c = d = 1\n    return g(b, d=d), f'{c}', a.e\n",
            "def  f( a):\n    b_other  =  a\n    c  =  d  =  1\n    return  g( b_other,  d=d),  f'{c}',  a.e\n",
        ),
        (".go", 'package p\nfunc f() {\nurl := url.P("a b")\nn := 1\ng(n)\n}\nvar url = 1\n', "g( n_other)"),
        (".ts", "function f() {\nconst a = 1, b = 2\nreturn { a, c: b }\n}\n", "return  {  a,  c:  b_other  }"),
        (".rs", 'fn f() {\nlet a = 1;\nlet b = 2;\nprintln!("{a}");\ng(b)\n}\n', "let  a  =  1;\nlet  b_other"),
        (".java", "class A { int f() {\nint n = 1;\nreturn n;\n} }\n", "return  n_other;"),
    ],
)
def test_rewording_changes_spacing_and_only_those_names_that_are_surely_local(ending, source, expected):
    query = queries_by_ending(BUILT_IN.local_name_queries)[ending]
    reworded = reword(source.encode(), query, range(99)).decode()
    assert expected in reworded
    assert "url_other" not in reworded


def test_no_build_sees_a_written_test_as_a_build_has_a_network(fix, written, monkeypatch):
    runner, seen = type(Registry(loader.from_keywords({})).runner("pytest")), []
    prepare, environments = runner.prepare, runner.environments

    def spy_on_prepare(self, backend, environment, source, tests):
        seen.extend([*source.tree, *tests])
        return prepare(self, backend, environment, source, tests)

    def spy_on_environments(self, backend, request):
        seen.extend(request.fixed.tree)
        return environments(self, backend, request)

    monkeypatch.setattr(runner, "prepare", spy_on_prepare)
    monkeypatch.setattr(runner, "environments", spy_on_environments)
    assert written(GOOD, DONE).tasks
    assert "tests/test_pack.py" in seen
    assert "tests/test_new.py" not in seen
