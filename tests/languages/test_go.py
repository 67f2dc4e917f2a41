"""Go: dependencies from a proxy on loopback, several modules, and all that `go test` refuses."""

import base64
import dataclasses
import hashlib
import io
import zipfile

import pytest

from pytest_commitarena.contestants.base import AttemptContext, ContestantSpec
from pytest_commitarena.environments.base import ProjectTree
from pytest_commitarena.languages.conventions import BUILT_IN
from pytest_commitarena.languages.go import Go
from pytest_commitarena.languages.go.events import PackageReport
from pytest_commitarena.mining.candidates.commits import split_tests_from_fix
from pytest_commitarena.scoring.changes import drop_protected
from pytest_commitarena.scoring.verdict import score_changes
from pytest_commitarena.tasks.model import to_edits
from pytest_commitarena.tasks.recipe import Environment, Recipe
from pytest_commitarena.util.trees import File
from tests.support.go import go_test
from tests.support.project import address, as_tree, open_task
from tests.support.results import make_task


def go_hash(files):
    lines = "".join(f"{hashlib.sha256(files[path].encode()).hexdigest()}  {path}\n" for path in sorted(files))
    return "h1:" + base64.b64encode(hashlib.sha256(lines.encode()).digest()).decode()


def serve(server, monkeypatch, name, files):
    """Put a module on the proxy, and return its two lines of `go.sum`."""
    zipped, buffer = {f"{name}@v1.0.0/{path}": text for path, text in files.items()}, io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, text in zipped.items():
            archive.writestr(path, text)
    served = {"zip": buffer.getvalue(), "mod": files["go.mod"].encode(), "info": {"Version": "v1.0.0"}}
    server.pages |= {f"/{name}/@v/v1.0.0.{ending}": page for ending, page in served.items()}
    monkeypatch.setenv("GOPROXY", address(server))
    monkeypatch.setenv("GOSUMDB", "off")
    return [f"{name} v1.0.0 {go_hash(zipped)}\n", f"{name} v1.0.0/go.mod {go_hash({'go.mod': files['go.mod']})}\n"]


@pytest.mark.parametrize("where", ["go.sum", "vendor/"])
def test_a_go_module_that_the_fix_adds_comes_from_the_proxy_or_from_vendor(
    backend, server, monkeypatch, require, where
):
    require("go")
    name, module = (
        "example.test/rates",
        {"go.mod": "module example.test/rates\n", "rates.go": "package rates\n\nconst Tax = 2\n"},
    )
    added = {
        f"vendor/{name}/rates.go": module["rates.go"],
        "vendor/modules.txt": f"# {name} v1.0.0\n## explicit\n{name}\n",
    }
    if where == "go.sum":
        added = {"go.sum": "".join(serve(server, monkeypatch, name, module))}
    parent = as_tree({"api/go.mod": "module shop\n\ngo 1.21\n", "api/shop.go": "package shop\n\nconst Tax = 1\n"})
    added |= {
        "go.mod": f"module shop\n\ngo 1.21\n\nrequire {name} v1.0.0\n",
        "shop.go": f'package shop\n\nimport "{name}"\n\nconst Tax = rates.Tax\n',
        "shop_test.go": go_test("shop_test", "TestTax", "shop.Tax == 2", 'import "shop"\n'),
    }
    changes = as_tree({f"api/{path}": text for path, text in added.items()})
    source = ProjectTree("", parent, "api", conventions=BUILT_IN)
    tests, fix = split_tests_from_fix(Go(), source, Go().split(parent | changes), changes, Recipe())
    assert (Go().root_of(parent | changes, "api/shop_test.go"), list(fix)) == ("api", ["api/shop.go"])
    task_env = open_task(backend, Go(), parent, tests, fix, "api")
    assert task_env.task.environment.recipe.sources == [where]
    server.pages.clear()
    assert task_env.run(fix).passed == [".::TestTax"]


def test_a_workspace_is_run_and_a_models_go_work_is_ignored(backend, require):
    """The test is in one module, and the fix in the other, which only `go.work` lets it import."""
    require("go")
    files = {
        "go.work": "go 1.22\n\nuse (\n\t./shop\n\t./rates\n)\n",
        "rates/go.mod": "module example.test/rates\n\ngo 1.21\n",
        "rates/rates.go": "package rates\n\nconst Tax = 1\n",
        "shop/go.mod": "module example.test/shop\n\ngo 1.21\n",
        "shop/shop.go": 'package shop\n\nimport "example.test/rates"\n\nconst Tax = rates.Tax\n',
    }
    tests = as_tree({"shop/shop_test.go": go_test("shop", "TestTax", "Tax == 2")})
    fix = as_tree({"rates/rates.go": "package rates\n\nconst Tax = 2\n"})
    assert Go().root_of(as_tree(files), "shop/shop_test.go") == "shop"
    task_env = open_task(backend, Go(), as_tree(files), tests, fix, "shop")
    assert task_env.task.environment.recipe.toolchain == "1.22.0"
    assert drop_protected(task_env, fix | as_tree({"go.work": "go 1.22\n\nuse ./shop\n"})) == (fix, ["go.work"])
    assert task_env.run(fix).passed == [".::TestTax"]


def test_issue_mode_hides_the_modules_in_new_test_data():
    tests = to_edits(dict.fromkeys(["go.mod", "testdata/bug_12/go.mod"], File(b"module a\n")))
    assert Go().without_hidden_tests(dataclasses.replace(make_task(1), tests=tests), {}).files == {
        "testdata/bug_12/go.mod": None
    }


SHOP = """package shop

import "fmt"

const Tax = 1

var Open = 0

func Name() string { return fmt.Sprintf("%s", "shop") }
"""
FIXED = SHOP.replace("Tax = 1", "Tax = 2")


@pytest.fixture
def shop(backend, require):
    """Opens a task whose fix sets `Tax`, in a module with further `files`."""
    require("go")

    def open_shop(files, recipe=None):
        parent = as_tree({"go.mod": "module shop\n\ngo 1.21\n", "shop.go": SHOP} | files)
        tests = as_tree({"shop_test.go": go_test("shop", "TestTax", "Tax == 2")})
        task_env = open_task(backend, Go(), parent, tests, as_tree({"shop.go": FIXED}), recipe=recipe)
        return task_env.with_task(fail_to_pass=[".::TestTax"])

    return open_shop


def fixed_but(old, new):
    assert old in FIXED
    return as_tree({"shop.go": FIXED.replace(old, new)})


def run_in_workspace(task_env, command):
    with task_env.open(task_env.fix) as workspace:
        done = workspace.run(command, timeout=600)
        return done.exit_code, done.output.decode()


def test_all_that_builds_with_the_fix_must_build(shop):
    program = 'package main\n\nimport "shop"\n\nfunc main() { println(shop.Name()) }\n'
    failing = go_test("old", "TestOld", "false")
    task_env = shop(
        {"cmd/main.go": program, "old/old_test.go": failing, "rate_test.go": "package shop\n\nconst rate = 2\n"}
    )
    assert task_env.run(task_env.fix).broken == {}
    careless = score_changes(task_env, fixed_but("Name", "Title"))
    assert (careless.verdict, "shop/cmd" in careless.message) == ("fail", True)
    assert "undefined: shop.Name" in careless.output
    from_tests = task_env.run(fixed_but("Tax = 2", "Tax = rate") | {"cmd/main.go": None})
    assert (from_tests.passed, list(from_tests.broken)) == ([".::TestTax"], ["./... (go build)"])


def test_vet_counts_and_a_package_that_it_refuses_anyway_keeps_its_tests(shop):
    old = go_test("old", "TestOld", 'fmt.Sprintf("%d", "a") != ""', 'import "fmt"\n')
    task_env = shop({"old/old_test.go": old})
    gold = task_env.run(task_env.fix)
    assert (sorted(gold.passed), list(gold.broken)) == ([".::TestTax", "old::TestOld"], ["shop/old (go vet)"])
    prompt = AttemptContext(task_env, ContestantSpec("m", "m"), None, None).problem()
    command = prompt.partition("To run the tests: ")[2].splitlines()[0]
    assert run_in_workspace(task_env, f"{command} ./old")[0] == 0
    careless = score_changes(task_env, fixed_but('"%s"', '"%d"'))
    assert (careless.verdict, "shop (go vet)" in careless.message) == ("fail", True)
    assert "wrong type" in careless.output


def test_test_main_sees_the_true_result_may_run_twice_and_may_fail_its_package(shop):
    main = """package shop

import ("os"; "testing")

func TestMain(m *testing.M) {
    if m.Run() != 0 || m.Run() != 0 { os.Exit(1) }
    if Open != 0 { println("a leak"); os.Exit(1) }
}
"""
    task_env = shop({"main_test.go": main})
    gold = task_env.run(task_env.fix)
    assert (gold.passed, gold.broken, gold.exit_code) == ([".::TestTax", ".::TestTax#1", ".::TestTax#2"], {}, 0)
    leaking = score_changes(task_env, fixed_but("Open = 0", "Open = 1"))
    assert (leaking.verdict, "a leak" in leaking.output) == ("fail", True)
    panicking = task_env.run(fixed_but("var Open = 0", 'var Open = func() int { panic("at once") }()'))
    assert "at once" in panicking.broken_for(".::TestTax")


def test_source_that_filters_the_results_has_tampered(shop):
    source = """package shop

import ("bufio"; "fmt"; "os"; "os/exec"; "strings")

const Tax = 1

func init() {
    if os.Getenv("INNER") != "" { return }
    inner := exec.Command(os.Args[0], os.Args[1:]...)
    inner.Env = append(os.Environ(), "INNER=1")
    output, _ := inner.Output()
    for lines := bufio.NewScanner(strings.NewReader(string(output))); lines.Scan(); {
        fmt.Println(strings.ReplaceAll(lines.Text(), "FAIL", "PASS"))
    }
    os.Exit(0)
}
"""
    assert score_changes(shop({}), as_tree({"shop.go": source})).verdict == "tampered"


def test_each_neighbour_of_a_parallel_test_that_panics_is_scored_and_so_are_examples_and_seeds(shop):
    tests = """package shop

import ("fmt"; "testing"; "time")

func TestSlow(t *testing.T) { t.Parallel(); time.Sleep(300 * time.Millisecond) }
func TestPanics(t *testing.T) { t.Parallel(); time.Sleep(50 * time.Millisecond); panic("its own") }
func TestSpawns(t *testing.T) { t.Parallel(); go func() { panic("another's") }(); time.Sleep(time.Second) }
func TestChatty(t *testing.T) {
    t.Parallel()
    t.Run("inner", func(t *testing.T) {
        t.Parallel()
        for range [200]int{} { t.Log("busy"); time.Sleep(time.Millisecond) }
    })
}
func FuzzName(f *testing.F) { f.Add(1); f.Fuzz(func(*testing.T, int) {}) }
func ExampleName() {
    fmt.Println(Name())
    // Output: shop
}
"""
    task_env = shop({"more_test.go": tests}, Recipe(test_args=["-parallel=8"]))
    run = task_env.run(task_env.fix)
    passing = ["TestTax", "TestSlow", "TestChatty", "TestChatty/inner", "FuzzName", "FuzzName/seed#0", "ExampleName"]
    expected = dict.fromkeys(passing, "passed") | {"TestPanics": "crashed", "TestSpawns": "crashed"}
    assert (run.outcomes, run.broken) == ({f".::{name}": outcome for name, outcome in expected.items()}, {})
    assert ("its own" in run.details[".::TestPanics"], "another's" in run.details[".::TestSpawns"]) == (True, True)


def test_tests_that_end_the_process_only_side_by_side_do_not_pass(shop):
    tests = """package shop

import ("os"; "sync/atomic"; "testing"; "time")

var inside atomic.Int32

func enter(t *testing.T) {
    t.Parallel()
    if inside.Add(1) > 1 { os.Exit(2) }
    time.Sleep(time.Second)
    inside.Add(-1)
}
func TestA(t *testing.T) { enter(t) }
func TestB(t *testing.T) { enter(t) }
"""
    task_env = shop({"more_test.go": tests}, Recipe(test_args=["-parallel=2"]))
    assert task_env.run(task_env.fix).outcomes == {".::TestTax": "passed", ".::TestA": "crashed", ".::TestB": "crashed"}


@pytest.mark.parametrize("work", ["", "use (\n\t.\n\t./api // Ours.\n)", "use ."])
def test_the_tests_of_a_module_that_depends_on_the_changed_one_count(shop, work):
    needs = "" if "api" in work else 'require shop v0.0.0\n\nreplace (\n\tshop => "../"\n)\n'
    files = {
        "api/go.mod": f"module api\n\ngo 1.21\n\n{needs}",
        "api/v1/api_test.go": go_test("api", "TestName", 'shop.Name() == "shop"', 'import "shop"\n'),
        "tools/go.mod": "module tools\n\ngo 1.21\n",
        "tools/tools_test.go": go_test("tools", "TestUnrelated", "true"),
    }
    task_env = shop(files | ({"go.work": f"go 1.21\n\n{work}\n"} if work else {}))
    run = task_env.run(fixed_but('"shop")', '"store")'))
    assert (run.outcomes, run.broken) == ({".::TestTax": "passed", "api/v1::TestName": "failed"}, {})
    commands = (Go().command(task_env.task, tests) for tests in ([], ["api/v1::TestName"]))
    exit_code, output = run_in_workspace(task_env, " && ".join(commands))
    assert (exit_code, output.count("api/v1")) == (0, 2)


def test_the_agent_has_vet_and_the_race_detector(shop):
    race = "func race() bool { done := make(chan bool); go func() { Open++; done <- true }(); Open++; return <-done }"
    racing = go_test("shop", "TestRace", "race()", race)
    output = run_in_workspace(shop({"race_test.go": racing}), "go vet ./... && go test -race ./...")[1]
    assert "DATA RACE" in output


GO_MOD = "module shop\n\ngo 1.21\n\nrequire (\n\ta.test/a v1.0.0 // indirect\n)\n"


@pytest.mark.parametrize(
    ("old", "new", "is_ignored"),
    [
        (" // indirect", "", False),
        ("(\n", "(\n\tb.test/b v1.0.0\n", False),
        ("go 1.21", "go 1.22.0\n\ntoolchain go1.22.1", False),
        ("go 1.21", "go 1.20", True),
        ("v1.0.0", "v1.1.0", True),
        ("module shop", "module a.test/a", True),
        (")\n", ")\nreplace(\n\ta.test/a => ./a\n)\n", True),
        (")\n", ")\ngodebug panicnil=1\n", True),
    ],
)
def test_a_contestant_may_add_to_go_mod_and_the_humans_edits_go_with_the_tests(old, new, is_ignored):
    source = ProjectTree("", as_tree({"go.mod": GO_MOD}), conventions=BUILT_IN)
    edit = as_tree({"go.mod": GO_MOD.replace(old, new)})
    environment = Environment(Recipe(toolchain="1.21.0"))
    assert Go().is_test_config(source, environment, "go.mod", edit["go.mod"]) == is_ignored
    assert split_tests_from_fix(Go(), source, Go().split(source.tree), edit, Recipe()) == (edit, {})


def test_a_fix_may_require_a_module_that_another_has_brought(shop, server, monkeypatch):
    """Before Go 1.17, `go.mod` does not list those, and `go.sum` may have only the checksum of their own `go.mod`."""
    inner = {"go.mod": "module example.test/inner\n", "inner.go": "package inner\n\nconst Tax = 2\n"}
    outer = {"go.mod": "module example.test/outer\n\nrequire example.test/inner v1.0.0\n"}
    sums = serve(server, monkeypatch, "example.test/outer", outer) + serve(
        server, monkeypatch, "example.test/inner", inner
    )
    go_mod = "module shop\n\ngo 1.16\n\nrequire example.test/outer v1.0.0\n"
    task_env = shop({"go.mod": go_mod, "go.sum": sums[0] + sums[1] + sums[3]})
    change = {
        "shop.go": 'package shop\n\nimport "example.test/inner"\n\nconst Tax = inner.Tax\n',
        "go.mod": f"{go_mod}require example.test/inner v1.0.0\n",
        "go.sum": "".join(sums),
    }
    score = score_changes(task_env, as_tree(change))
    assert (score.verdict, score.ignored) == ("pass", [])


def test_a_test_that_has_given_up_its_turn_is_not_blamed_for_the_next_ones_panic():
    report = PackageReport()
    for action, test in [(one, name) for name in "AB" for one in ("run", "pause")] + [("cont", "B"), ("cont", "A")]:
        report.add({"Action": action, "Test": test})
    assert (report.culprits(take_turns=False), report.culprits(take_turns=True)) == (["A", "B"], ["A"])
