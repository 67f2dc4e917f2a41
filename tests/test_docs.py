"""The commands and snippets of the README, the docs and examples/ are run, so that they cannot rot.

A generated repository stands in for the URL, and one scripted server on loopback for every provider.
"""

import json
import re
import shlex
import shutil
import sys
import tomllib
from dataclasses import replace
from pathlib import Path

import pytest

from pytest_commitarena.tasks.formats import tasks_file
from tests.support import sample, settings_page
from tests.support.driving import BIN, commitarena, finish, flags, run, start
from tests.support.providers import ThreeProtocols
from tests.support.server import KEY, Handler, Server, says

TOP = Path(__file__).parents[1]
PAGES = [*sorted(TOP.glob("*.md")), *sorted((TOP / "docs").glob("*.md"))]


class AnyProvider(Handler):
    def answer(self, request, tokens_in):
        if request["path"].endswith(("/messages", "/responses")):
            return ThreeProtocols.answer(self, request, tokens_in)
        if request["path"] != "/api/chat":
            return super().answer(request, tokens_in)
        message = {"role": "assistant", "content": "Done."}
        return self.send(200, {"message": message, "done": True, "prompt_eval_count": tokens_in, "eval_count": 2})


@pytest.fixture
def providers(options, tmp_path):
    with Server(AnyProvider) as server:
        server.pages["/api/show"] = {"capabilities": ["tools"]}
        server.scripts = {"mistral-small-2603": [sample.FIX], "our-finetune": []}
        server.scripts |= {"claude-sonnet-5-5": [sample.FIX], "gpt-6-luna": [sample.FIX]}
        server.env = {
            "OLLAMA_HOST": f"127.0.0.1:{server.server_port}",
            **dict.fromkeys(["MISTRAL_API_BASE", "ANTHROPIC_BASE_URL", "OPENAI_BASE_URL"], server.url),
            **dict.fromkeys(["MISTRAL_API_KEY", "ANTHROPIC_API_KEY", "OPENAI_API_KEY"], KEY),
        }
        # No engine answers there, so `auto` takes the backend that the tests chose.
        server.env |= {"DOCKER_HOST": f"unix://{tmp_path}/none"} if options["sandbox"] == "bubblewrap" else {}
        server.env["PATH"] = f"{BIN}:{Path(shutil.which('git')).parent}:/usr/bin:/bin"
        yield server


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (TOP / page).read_text(), re.DOTALL)


def follow(pages, cwd, env):
    """Run the shell commands of `pages` in order. Return each one's name, exit status and count of outcomes."""
    repo = sample.build(cwd / "repo")
    script = "".join(block for page in pages for block in blocks(page, "sh")).replace("\\\n", "")
    script = script.replace("https://github.com/you/repo", f"file://{repo.path} --rev=HEAD~1")  # The task of FIX.
    found = []
    for line in re.sub(r" -n (4|auto)", "", script).splitlines():
        program, *arguments = shlex.split(line)
        done = run(program, *arguments, cwd=cwd, env=env)
        print(line, done.output, sep="\n")
        outcomes = re.findall(r"^=+ (\d+ (?:passed|failed|error|skipped).*?) in \d", done.output, re.MULTILINE)
        found.append((arguments[0] if program == "commitarena" else program, done.status, *outcomes))
    return found


def test_the_commands_work_in_the_order_that_a_reader_meets_them(providers, tmp_path):
    pages = ["README.md", "docs/models.md", "docs/report.md", "docs/running.md"]
    assert follow(pages, tmp_path, providers.env) == [
        ("mine", 0),
        ("pytest", 0, "2 passed"),
        ("run", 1, "1 failed, 1 passed"),
        *[("report", 0)] * 3,
        *[("export", 0)] * 3,
        ("run", 0, "1 passed"),
    ]
    (selection,) = tmp_path.glob("runs/selection-*/report.json")
    assert [row["contestant"] for row in json.loads(selection.read_text())["leaderboard"]] == [
        "mistral/mistral-small-2603"
    ]
    assert json.loads((tmp_path / "to-send/report.json").read_text())["provenance"]["is_anonymous"]


def test_the_guide_leads_to_a_report(providers, tmp_path):
    assert follow(["docs/guide.md"], tmp_path, providers.env) == [
        ("doctor", 0),
        ("mine", 0),
        ("run", 1, "1 failed, 1 passed"),
        ("run", 0),
        ("run", 0, "2 passed"),
        ("update", 0, "3 passed"),
    ]
    choice = json.loads((tmp_path / "runs/choice/report.json").read_text())["recommendation"]
    assert choice["best"] == min(choice["costs"], key=choice["costs"].get)  # All three fixed the task.


def test_contributing_names_only_files_that_exist():
    paths = re.findall(r"`([\w/]+\.(?:py|toml|md)|[\w/]+/)`", (TOP / "CONTRIBUTING.md").read_text())
    missing = [path for path in paths if not any((top / path).exists() for top in (TOP, TOP / "pytest_commitarena"))]
    assert (len(paths) > 30, [path for path in missing if "NAME" not in path]) == (True, [])


def test_the_cap_in_the_readme_covers_the_whole_estimate_for_ten_tasks(runs, task):
    command = blocks("README.md", "sh")[0]
    models, cap = (re.search(rf"{name}=(\S+)", command)[1] for name in ("models", "max-cost"))
    tasks_file.write(runs.cwd / "ten.json", tasks_file.TasksFile([replace(task, id=f"t{n}") for n in range(10)]))
    text = runs(models.split(","), "--commitarena-dry-run", tasks="ten.json", max_cost=cap).text
    assert 1 < float(re.search(r"total 20 \S+ \S+ to \$(\S+)", text)[1]) < float(cap)
    assert "lowered" not in text


def test_the_python_snippet_and_the_example_script_run(providers, tmp_path):
    shutil.copy(TOP / "examples/shop.bundle", tmp_path)
    shutil.copy(TOP / "examples/tasks.json", tmp_path)
    done = finish(
        start(sys.executable, "-c", blocks("docs/extending.md", "python")[0], cwd=tmp_path, env=providers.env)
    )
    assert done.output.splitlines()[-1].split()[:2] == ["False", "0.0"], done.output
    done = finish(
        start(sys.executable, TOP / "examples/compare.py", "ollama/qwen3:4b", cwd=tmp_path, env=providers.env)
    )
    assert "with notes: 0 of 2 passed" in done.output


def test_the_example_settings_run_every_entry(providers, tmp_path):
    shutil.copytree(TOP / "examples", tmp_path / "examples")
    file = tmp_path / "examples/commitarena.yaml"
    file.write_text(file.read_text().replace("http://localhost:8000/v1", providers.url))
    done = commitarena("run", "--config=examples/commitarena.yaml", "--out=run", cwd=tmp_path, env=providers.env)
    assert "8 failed, 2 passed" in done.output


def test_each_task_of_the_example_corpus_fails_and_can_be_fixed(providers, tmp_path, options):
    edits = {
        "catalog/pages.py": ("    return len(products) // per_page", "    return -(-len(products) // per_page)"),
        "basket.py": ("        self.items = items", "        self.items = list(items)"),
        "count-lines.sh": ("for file in $@; do", 'for file in "$@"; do'),
    }

    def answer(request):
        path = next(path for path in edits if f"File: {path}" in request["messages"][1]["content"])
        return says(f"--- a/{path}\n+++ b/{path}\n@@\n-{edits[path][0]}\n+{edits[path][1]}\n")

    providers.scripts["mistral-small-2603"] = [answer]
    chosen = [f"--tasks={TOP}/examples/corpus", "--models=mistral/mistral-small-2603", "--harness=diff", "--out=run"]
    commitarena("run", *chosen, *flags(options), cwd=tmp_path, env=providers.env)
    assert [json.loads(line)["verdict"] for line in (tmp_path / "run/results.jsonl").read_text().splitlines()] == [
        "pass"
    ] * 3


def test_the_changelog_starts_with_the_packages_version():
    version = tomllib.loads((TOP / "pyproject.toml").read_text())["project"]["version"]
    versions = re.findall(r"^## (.*)", (TOP / "CHANGELOG.md").read_text(), re.MULTILINE)
    assert (versions[0], versions.count(version)) == (version, 1)


def test_the_settings_page_has_every_setting_as_it_is_declared():
    assert settings_page.PAGE.read_text().endswith(settings_page.tables()), settings_page.__doc__


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (path or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
