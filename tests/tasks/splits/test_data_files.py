"""Expected output and other test data outside the tests' folders."""

import dataclasses

import pytest

from pytest_commitarena import load_tasks
from pytest_commitarena.cli.verify import TaskEnvFactory
from pytest_commitarena.languages.conventions import BUILT_IN
from pytest_commitarena.mining.rejections import Reason
from pytest_commitarena.scoring.verdict import score_changes
from pytest_commitarena.settings import loader
from pytest_commitarena.tasks import splits
from pytest_commitarena.tasks.model import TestPaths
from pytest_commitarena.tasks.recipe import Recipe
from pytest_commitarena.tasks.splits import data_files
from pytest_commitarena.util import cache
from pytest_commitarena.util.trees import File
from tests.support.driving import commitarena, flags
from tests.tasks.samples import CASES, FIX, GO, JS, PAIR, PY, START, examine, stored, tree

READS = "assert f() == Path('fixtures/a.txt').read_text()"


def data_in_fix(files, path):
    """Return what leaves a fix that changes the source and `path`."""
    fixed = tree(START | files)
    split = splits.by_paths(fixed, BUILT_IN.test_files, BUILT_IN)
    assert not split.is_test(path)
    return list(data_files.Finder(fixed, split, Recipe(), "", BUILT_IN).in_fix(["lib/m.py", path]))


@pytest.mark.parametrize(
    ("path", "files"),
    [
        ("fixtures/a.txt", {PY: READS}),
        ("fixtures/a b.txt", {PY: "\ufeff" + READS.replace("a.txt", "a b.txt") + "\r\n"}),
        ("a.txt", {PY: "rows = open('a.txt').readlines()"}),
        ("cases/x/a.out", {PY: "DATA = ROOT / 'cases' / 'x'\ntext = (DATA / f'{name}.out').read_text()"}),
        ("cases/a.json", {PY: "[p.read_text() for p in Path('cases').glob('*.json')]", "lib/n.py": "x = n + '.json'"}),
        ("cases/one/b", {PY: "for case in os.listdir(os.path.join(HERE, '..', 'cases')): open(case)"}),
        ("cases/a.out", {PY: "(data / (name + '.out')).read_text()", "conftest.py": "DATA = HERE / 'cases'"}),
        ("cases/a.txt", {PY: "load('a.txt')", "tests/util.py": "def load(n): return (ROOT / 'cases' / n).read_text()"}),
        ("lib/test_m/test_table.csv", {"lib/test_m.py": "def test_table(data_regression): pass"}),
        ("docs/use.rst", {PY: "doctest.testfile('../docs/use.rst')"}),
        ("docs/use.rst", {PY: "", "pytest.ini": "[pytest]\naddopts = --doctest-glob='*.rst'\n"}),
        ("lib/a.expected", {PY: "want = (ROOT / 'lib' / 'a.expected').read_text()"}),
        ("fixtures/a.txt", {PY: READS, "lib/n.py": '"""See fixtures/a.txt"""\n# "fixtures/a.txt"\n'}),
        ("fixtures/a.txt", {PY: READS, **dict.fromkeys(["README.md", "MANIFEST.in", "setup.py"], "'fixtures/a.txt'")}),
        ("fixtures/a.txt", {PY: READS, "tools/record.py": "Path('fixtures/a.txt').write_text(f())"}),
        ("cases/a.sql", {PY: "for p in Path('cases').glob('*.sql'): open(p.with_suffix('.out'))", "cases/a.out": ""}),
        ("cases/expected.py", {PY: "A = 'cases/expected.py'\nassert subprocess.check_output('fmt') == open(A).read()"}),
        ("fixtures/a.txt", {PY: READS, "tools/record.py": "with open('fixtures/a.txt', 'w') as out: print(file=out)"}),
        ("fixtures/a.txt", {PY: READS, "record.py": "Path('fixtures/a.txt').write_text(f())"}),
        ("fixtures/a.txt", {PY: READS, "tools/record.sh": "python -m lib >fixtures/a.txt"}),
        ("expected/a.txt", {PY: "open('expected/a.txt')", "lib/n.py": "open(out / 'a.txt')"}),
        ("data/a.csv", {PY: "assert_allclose(f(), np.genfromtxt('data/a.csv'))"}),
        ("data/a.txt", {PY: "assert filecmp.cmp(made, 'data/a.txt')"}),
        ("data/a.txt", {PY: "rows = open(os.path.join(\n    ROOT,\n    'data',\n    'a.txt',\n))"}),
        ("data/a.json", {JS: "import rows from '../data/a.json'"}),
        ("data/a.csv", {PY: "open(ROOT / 'data' / 'a.csv')", "lib/n.py": "open(os.path.join(ROOT, 'data', 'b.csv'))"}),
        ("data/a.txt", {PY: "assert (tmp_path / 'made.txt').read_text() == Path('data/a.txt').read_text()"}),
        ("want/a.txt", {GO: 'b, _ := os.ReadFile(filepath.Join("..", "want", name+".txt"))'}),
        ("pkg/a.txt", {GO: "//go:embed a.txt\nvar a string", "pkg/a.go": "package a // a.txt"}),
        ("pkg/cases/x/a", {GO: "//go:embed all:cases\nvar cases embed.FS"}),
        ("pkg/.snapshots/TestTable", {GO: "func TestTable(t *testing.T) {}"}),
        ("samples/a.json", {JS: "const rows = require('../samples/a')"}),
        ("samples/a.output.js", {JS: "readFileSync(path.join(__dirname, `../samples/${name}.output.js`))"}),
        ("out/a.html", {JS: "await expect(f()).toMatchFileSnapshot('../out/a.html')"}),
    ],
)
def test_a_file_that_only_tests_read_goes_with_the_tests(path, files):
    assert data_files.might_be_data(path, BUILT_IN)
    assert data_in_fix(files | {path: ">>> 1\n"}, path) == [path]


@pytest.mark.parametrize(
    ("runner", "path", "files"),
    [
        ("pytest", "docs/use.rst", {PY: "doctest.testfile('../docs/use.rst')"}),
        ("go", "pkg/a.txt", {GO: "//go:embed a.txt\nvar a string"}),
        ("jest", "samples/a.json", {JS: "const rows = require('../samples/a')"}),
    ],
)
def test_the_reader_of_changed_data_chooses_the_runner_and_data_counts_towards_no_limit(repo, runner, path, files):
    found = examine(repo, files | {path: ">>> 1\n"}, FIX | {path: ">>> 2\n" * 300}, max_files=1)
    assert (list(found.tests), list(found.fix), found.split.is_test(path)) == ([path], ["lib/m.py"], True)
    assert found.runner.name == runner


def test_a_script_that_the_test_command_names_reads_for_the_tests(repo):
    start = {"check.sh": "./prog | diff - out/$name.txt", "out/a.txt": "1", "spec/a_spec.rb": ""}
    found = examine(repo, start, FIX | {"out/a.txt": "2"}, test_command="sh check.sh", junit_xml="r.xml")
    assert (found.runner.name, list(found.tests)) == ("junit", ["out/a.txt"])


@pytest.mark.parametrize(
    ("path", "files"),
    [
        ("fixtures/a.txt", {PY: READS, "lib/n.py": "open('fixtures/a.txt')"}),
        ("fixtures/a.txt", {PY: READS, "lib/n.py": "DATA = ROOT / 'fixtures'"}),
        ("fixtures/a.txt", {PY: READS, "settings.yaml": "table: fixtures/a.txt"}),
        ("fixtures/a.txt", {PY: '"""fixtures/a.txt"""\nopen(x)  # "fixtures/a.txt"', "README.md": "fixtures/a.txt"}),
        ("fixtures/b.txt", {PY: READS}),
        ("a.yaml", {PY: "(tmp_path / 'a.yaml').read_text()"}),
        ("config/live.yaml", {PY: "open(ROOT / 'config' / 'test.yaml')"}),
        ("site/index.html", {PY: "open(built / 'index.html')"}),
        ("lib/words.txt", {PY: "words = Path('lib/words.txt').read_text()"}),
        ("lib/t/a.txt", {PY: "assert f() == Path('lib/t/a.txt').read_text()", "lib/n.py": "files(P) / 't' / name"}),
        ("pages/a.j2", {PY: "render(Path('pages/a.j2').read_text())"}),
        ("schema.sql", {PY: "db.executescript(Path('schema.sql').read_text())"}),
        ("bin/a.sh", {PY: "assert open(x).read() == subprocess.check_output(['sh', 'bin/a.sh'])"}),
        ("tools/snapshot.py", {PY: "subprocess.run([sys.executable, 'tools/snapshot.py'], check=True)"}),
        ("bin/output.js", {JS: "const CLI = path.join(__dirname, '../bin/output.js')\nexecFileSync('node', [CLI])"}),
        ("fixtures/a.txt", {PY: READS, "bin/report.py": "rows = open('fixtures/a.txt')\nsys.stdout.write(rows)"}),
        (
            "fixtures/a.txt",
            {PY: f"{READS}\nrun('bin/report.py')", "bin/report.py": "A = 'fixtures/a.txt'\nout.write(open(A).read())"},
        ),
        ("fixtures/a.txt", {PY: READS, "lib/n.py": "open(os.path.join(settings.DATA, 'a.txt'))"}),
        ("fixtures/a.txt", {PY: READS, "app.py": "sys.stdout.write(open('fixtures/a.txt').read())"}),
        ("lib/output.py", {PY: "for p in Path('lib').glob('*.py'): p.read_text()"}),
        ("pkg/sum/a.s", {GO: 'os.ReadFile(filepath.Join("sum", n+".s"))', "pkg/sum/a.go": ""}),
        ("pkg/sum/a.tab", {GO: 'os.ReadFile(filepath.Join("sum", n+".tab"))', "pkg/sum/a.go": ""}),
        ("notes.md", {PY: "assert complete('n') == ['notes.md']\nopen(x)"}),
        ("CHANGES.md", {PY: "assert version in Path('CHANGES.md').read_text()"}),
        ("rules/a.txt", {PY: "x = 1", "pytest_x/__init__.py": "import pytest\nopen('rules/a.txt')"}),
        ("lib/t/output.html", {PY: "open('lib/t/output.html')", "lib/n.py": "render('output.html')"}),
        ("pyproject.toml", {PY: "assert version in Path('pyproject.toml').read_text()"}),
        ("pkg/a.txt", {GO: 'want, _ := os.ReadFile("a.txt")', "pkg/a.go": "//go:embed *.txt\nvar a embed.FS"}),
        ("data/a.json", {JS: "const want = require('../data/a.json')", "src/a.js": "import a from '../data/a'"}),
    ],
)
def test_what_the_source_reads_or_the_tests_run_stays_source(path, files):
    assert data_in_fix(files | {path: "a = 2\n"}, path) == []


def test_the_only_change_outside_the_tests_stays_source(repo):
    change = {PY: f"{READS}\n\n", "fixtures/a.txt": "2", "CHANGES.md": "Fixed."}
    found = examine(repo, {PY: READS, "fixtures/a.txt": "1"}, change)
    assert (list(found.tests), found.split.is_test("fixtures/a.txt")) == ([PY], False)


@pytest.mark.parametrize("change", [{"fixtures/a.txt": "2"}, FIX | {"fixtures/unread.txt": "2"}])
def test_data_alone_or_data_that_no_test_reads_changes_no_test(repo, change):
    found = examine(repo, {PY: READS, "fixtures/a.txt": "1"}, change)
    assert found.reason == Reason.NO_TESTS


RIGHT = {"lib/m.py": File(b"def f(n):\n    return max(n, -n)\n")}
RECORDS_THE_BUG = {"cases/minus.in": File(b"-1"), "cases/minus.out": File(b"-1")}


def verdicts(task, options, *changes):
    with cache.temporary_memo() as memo:
        task_env = TaskEnvFactory(loader.from_keywords(options)).open(task, memo)
        return [score_changes(task_env, change).verdict for change in changes]


def test_a_new_pair_is_a_task_also_as_the_release_stored_it(repo, mined, options):
    repo.commit("Start", CASES)
    repo.commit("Fix", FIX | PAIR)
    [task] = mined().tasks
    assert task.fail_to_pass == [f"{PY}::test_case[cases/minus.in]"]
    assert task.split.data == ["cases"]
    assert verdicts(task, options, RIGHT, RECORDS_THE_BUG) == ["pass", "fail"]

    old = dataclasses.replace(
        task, tests=[], fix=[*task.tests, *task.fix], split=TestPaths(["tests"], task.split.names)
    )
    assert verdicts(old, options, RIGHT, RECORDS_THE_BUG) == ["pass", "fail"]


def test_data_that_the_commit_leaves_alone_is_protected():
    split = data_files.with_unchanged_data(TestPaths(["tests"]), tree(CASES), {}, Recipe(), "", BUILT_IN)
    assert split.data == ["cases"]


LIMIT = "def test_limit():\n    limit = open('deploy/limit.conf').read()\n    assert limit == '2'\n"


def test_a_stored_fix_keeps_a_file_that_makes_the_tests_pass_by_itself(repo, options):
    task = stored(repo, {"deploy/limit.conf": "1"}, {"deploy/limit.conf": "2", "tests/test_b.py": LIMIT})
    old = dataclasses.replace(task, fail_to_pass=["tests/test_b.py::test_limit"], split=TestPaths(["tests"]))
    assert verdicts(old, options, {"deploy/limit.conf": File(b"2")}) == ["pass"]


def test_expected_output_for_what_already_worked_is_no_task(repo, mined):
    repo.commit("Start", CASES)
    commit = repo.commit("Tidy", FIX | {"cases/two.in": "2", "cases/two.out": "2", PY: ("ids=str", "ids=repr")})
    assert mined().reasons[commit] == Reason.PASSES_BEFORE


def test_a_doctest_file_is_scored_and_one_that_the_suite_never_collects_is_not_shown(repo, mined):
    settings = "[pytest]\naddopts = --doctest-glob=*.rst\ntestpaths = tests use.rst\n"
    repo.commit("Start", CASES | {"pytest.ini": settings, "use.rst": ">>> from lib.m import f\n"})
    documents = {"use.rst": ">>> from lib.m import f\n>>> f(-1)\n1\n", "why.rst": "We use abs.\n\n>>> 1\n1\n"}
    repo.commit("Fix", FIX | documents)
    [task] = mined().tasks
    assert (task.fail_to_pass, "We use abs" in task.prompt) == (["use.rst::use.rst"], False)
    assert [edit.path for edit in task.fix] == ["lib/m.py", "why.rst"]


@pytest.mark.parametrize(
    "change",
    [PAIR, {"deploy/limit.conf": "2", "tests/test_limit.py": LIMIT}],
)
def test_capture_splits_a_fix_as_mining_does(repo, options, change):
    repo.commit("Start", CASES | {"deploy/limit.conf": "1"})
    repo.commit("Fix", FIX | change)
    done = commitarena("capture", "HEAD", "--python=current", "--out=tasks/1", *flags(options), cwd=repo.path)
    assert done.status == 0, done.output
    [task] = load_tasks(repo.path / "tasks")
    assert {edit.path for edit in task.fix} == {"lib/m.py", *change} - {*PAIR, "tests/test_limit.py"}
    assert task.split.folders == ["cases", "tests"]


def test_a_large_file_does_not_hide_that_a_commit_changes_no_test(repo):
    found = examine(repo, {PY: READS}, FIX | {"model.bin": bytes(9 << 20)})
    assert found.reason == Reason.NO_TESTS


def test_large_data_in_a_commit_without_source_is_not_called_too_large(repo):
    found = examine(repo, {PY: READS}, {"fixtures/a.txt": "1\n" * 300, "README.md": "More."})
    assert found.reason == Reason.NO_TESTS
