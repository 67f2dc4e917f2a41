"""The job that runs a project's tests is found in its CI, and read for one row of its matrix."""

import pytest

from pytest_commitarena.environments import ci
from pytest_commitarena.environments.base import ProjectTree
from pytest_commitarena.environments.ci import expressions
from pytest_commitarena.languages.conventions import BUILT_IN
from pytest_commitarena.languages.javascript import VITEST
from pytest_commitarena.languages.python import Pytest
from pytest_commitarena.util.trees import File

WORKFLOW = ".github/workflows/ci.yml"
MATRIX = """\
env: {LEVEL: top, TOKEN: "${{ secrets.TOKEN }}"}
jobs:
  lint:
    steps: [{run: pip install pytest ruff}, {run: ruff check}]
  windows:
    runs-on: windows-latest
    steps: [{run: pytest}]
  e2e:
    steps: [{run: pytest api/e2e}]
  unit:
    runs-on: ${{ matrix.os }}
    strategy:
      matrix:
        os: [macos-14, ubuntu-latest]
        db: [sqlite, mysql]
        include: [{db: mysql, user: root}, {db: sqlite, user: nobody}]
    env: {DB: "${{ matrix.db }}:${{ matrix.user }}:${{ env.LEVEL }}"}
    defaults: {run: {working-directory: api}}
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/tools
        with: {node: "24"}
      - {if: "matrix.db == 'mysql'", run: start-mysql}
      - {name: Log in, run: "login ${{ secrets.KEY }}"}
      - {name: Fetch, run: fetch, env: {KEY: "${{ secrets.KEY }}"}}
      - uses: someone/fetch-data@v1
      - run: |
          sudo apt-get install -y --no-install-recommends \\
            libvips42 gettext && true
          make data
          MODE=quick pytest -q
          upload
        env: {OWN: "1"}
      - run: publish
"""
ACTION = """\
inputs: {node: {default: "18"}, kind: {default: small}}
runs:
  using: composite
  steps:
    - {uses: actions/setup-node@v4, with: {node-version: "${{ inputs.node }}"}}
    - {run: "unpack ${{ inputs.kind }}", shell: bash}
"""
GITLAB = """\
include: [{local: /ci/base.yml}, {remote: "https://ci.test/a.yml"}]
variables: {LEVEL: top, URL: "db/$LEVEL", TOKEN: $DEPLOY_TOKEN}
default: {before_script: [never]}
deploy: {script: [publish]}
unit:
  extends: .base
  parallel: {matrix: [{NODE: ["22", "24"]}]}
  script: [!reference [.base, data], npm test, upload]
"""
GITLAB_BASE = ".base: {image: 'node:$NODE-slim', before_script: [cd web], data: [make data], variables: {OWN: '1'}}"


def job_in(files, runner=Pytest, root=""):
    tree = {path: File(text if isinstance(text, bytes) else text.encode()) for path, text in files.items()}
    return ci.test_job(ProjectTree("", tree, root, conventions=BUILT_IN), runner.test_command_regex)


@pytest.mark.parametrize("saved", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")])
def test_a_github_job_is_read_for_linux_up_to_its_tests(saved):
    job = job_in({WORKFLOW: saved(MATRIX), ".github/actions/tools/action.yml": saved(ACTION)}, root="api")
    assert (job.name, job.test_command, job.tools) == ("unit", "MODE=quick pytest -q", {"node": "24"})
    assert job.variables == {"LEVEL": "top", "DB": "sqlite:nobody:top"}
    assert job.system_packages == ["gettext", "libvips42"]
    assert [(step.name, step.passed_over_because) for step in job.steps[:-1]] == [
        ("unpack ${{ inputs.kind }}", ""),
        ("Log in", "needs a secret"),
        ("Fetch", "needs a secret"),
        ("someone/fetch-data@v1", "is an action"),
    ]
    first, last = job.steps[0], job.steps[-1]
    assert (first.script, first.folder) == ("unpack small", "")
    assert (ci.for_sandbox(last.script, BUILT_IN), last.folder, last.variables) == (":\nmake data", "api", {"OWN": "1"})


def test_a_gitlab_job_is_read_with_what_it_extends_and_includes():
    job = job_in({".gitlab-ci.yml": GITLAB, "ci/base.yml": GITLAB_BASE}, VITEST)
    assert (job.name, job.test_command, job.tools) == ("unit", "npm test", {"node": "22"})
    assert [step.script for step in job.steps] == ["cd web\nmake data"]
    assert (job.variables["URL"], job.variables["OWN"], "TOKEN" in job.variables) == ("db/top", "1", False)


def test_a_monorepos_project_gets_its_own_job():
    steps = "{{steps: [{{run: pytest, working-directory: {}}}]}}".format
    files = {WORKFLOW: f"jobs: {{a: {steps('api')}, b: {steps('./worker')}}}"}
    assert [job_in(files, root=root).name for root in ("api", "worker")] == ["a", "b"]


@pytest.mark.parametrize(
    ("command", "is_found"),
    [
        *((command, True) for command in ("make", "make -j2 test", "./scripts/test.sh", "uv run pytest", "just test")),
        *((command, False) for command in ("make docs", "pip install pytest", "echo pytest", "test -f a", "npm test")),
    ],
)
def test_make_or_a_script_may_stand_for_the_test_command(command, is_found):
    assert bool(job_in({WORKFLOW: f"jobs: {{a: {{steps: [{{run: {command}}}]}}}}"})) == is_found


@pytest.mark.parametrize(
    "text",
    [
        "jobs: [",
        "jobs: {a: b, c: {steps: d, strategy: {matrix: e}, env: [f]}, g: {steps: [h, {run: [i], with: j}]}}",
        "jobs: {a: {steps: [{uses: ./loop}]}}",
        "a: {extends: [a, a], script: {b: c}, variables: d, image: [e]}\ninclude: .gitlab-ci.yml",
    ],
)
def test_a_malformed_or_endless_file_has_no_job(text):
    loop = "runs: {steps: [" + "{uses: ./loop}, " * 100 + "]}"
    assert job_in({WORKFLOW: text, ".gitlab-ci.yml": text, "loop/action.yml": loop}) is None


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("matrix.node-version", "24"),
        ("matrix.absent || 'it''s'", "it's"),
        ("matrix.OS == 'UBUNTU' && 'yes' || 'no'", "yes"),
        ("!matrix.absent == true", "true"),
        ("!(startsWith(matrix.os, 'ub') && matrix.node-version != 22)", "false"),
        ("contains('a && b', '&&')", "true"),
    ],
)
def test_an_expression_has_githubs_value(expression, value):
    assert expressions.expand(f"${{{{ {expression} }}}}", {"matrix.node-version": "24", "matrix.os": "ubuntu"}) == value


@pytest.mark.parametrize("expression", ["secrets.A", "fromJSON(a)", "__import__('os')", "needs.a.b", "(" * 5000, ""])
def test_any_other_expression_is_unknown(expression):
    with pytest.raises(expressions.Unknown):
        expressions.expand(f"${{{{ {expression} }}}}", {})


@pytest.mark.parametrize(
    ("line", "left"),
    [
        *((line, ":") for line in ("python -m pip install .", "sudo apt-get update", "yarn", "SKIP=a pre-commit run")),
        *((line, ":") for line in ("poetry run mypy src", "/home/go/bin/golangci-lint run", "npm ci --no-audit")),
        ("uv run --locked python gen.py --black", "python gen.py --black"),
        *((line, line) for line in ("yarn build", "./black.sh", "npm run install-fixtures")),
    ],
)
def test_a_step_neither_installs_nor_lints(line, left):
    assert ci.for_sandbox(line, BUILT_IN) == left
