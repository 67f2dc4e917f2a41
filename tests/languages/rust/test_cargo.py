"""What is particular to Rust, on the conformance project and in real sandboxes."""

import dataclasses

import pytest

from pytest_commitarena.languages.conventions import BUILT_IN
from pytest_commitarena.scoring.changes import drop_protected
from pytest_commitarena.scoring.task_env import TaskEnv
from pytest_commitarena.scoring.verdict import score_changes
from pytest_commitarena.tasks.model import Issue
from pytest_commitarena.util.trees import File
from tests.support.rust import RUST_BELOW, RUST_FIXED, RUST_SOURCE

LIB = "src/lib.rs"


@pytest.fixture
def task_env(mined_project):
    return mined_project("cargo")


@pytest.fixture
def task(task_env):
    return task_env.task


def test_the_prompt_has_the_new_test_and_not_the_fix(task):
    assert "fn below" in task.prompt
    assert ".max(low)" not in task.prompt
    assert "+    fn below" not in task.fix_diff


def test_an_edited_test_is_put_back(task_env):
    cheat = RUST_SOURCE.replace("    #[test]\n    fn zero", "    #[test] fn below() {}\n    #[test]\n    fn zero")
    scored, ignored = drop_protected(task_env, {LIB: File(cheat.encode())})
    assert (scored, ignored) == ({}, [LIB])


def test_neither_deleted_tests_nor_a_scratch_package_among_the_members_spoil_a_fix(task_env):
    changes = {
        LIB: File(RUST_FIXED.partition("#[cfg(test)]")[0].encode()),
        "tool-try/Cargo.toml": File(b'[package]\nname = "try"'),
        "tool-try/src/main.rs": File(b"fn main() {}"),
    }
    score = score_changes(task_env, task_env.fix | changes)
    assert (score.verdict, score.ignored) == ("pass", [LIB, "tool-try/Cargo.toml"])


def test_a_test_that_a_change_defines_out_of_sight_can_stand_in_for_no_other(task_env):
    changes = {
        LIB: File(task_env.tree[LIB].data + b'include!("more.txt");\n'),
        "src/more.txt": File(b"#[test] fn included() {}\npub mod m { #[test] fn inner() {} }"),
    }
    run = task_env.run(changes, [LIB])
    assert run.optional == {f"{LIB}::included (editable)", f"{LIB}::m::inner (editable)"}
    assert run.outcomes.keys() - run.optional == {f"{LIB}::tests::{name}" for name in ("above", "below", "zero")}


def test_tests_follow_a_module_into_its_folder(task_env):
    module = File(b"#[test] fn t() {}")
    task_env = task_env.with_task()
    task_env.tree = {**task_env.tree, "src/a.rs": module}
    moved = {"src/a.rs": None, "src/a/mod.rs": module}
    assert drop_protected(task_env, moved) == (moved, [])


def test_a_change_that_compiles_only_for_the_tests_fails(task_env):
    source = f"{RUST_FIXED}\npub fn shipped() {{ only_in_tests() }}"
    source += '\n#[cfg(any(test, feature = "none"))]\nfn only_in_tests() {}'
    run = task_env.run(task_env.fix | {LIB: File(source.encode())})
    assert "only_in_tests" in run.broken[LIB]


def test_in_issue_mode_the_new_tests_are_nowhere_and_the_edit_to_their_file_counts(task, attempt, server):
    task = dataclasses.replace(task, issue=Issue("tracker", "Wrong clamp", "It has no lower bound. Add tools::half."))
    result = attempt(
        "echo found $(grep -Rlsa -e tests::below -e 'fn below' -e halves /sandbox /env | wc -l)",
        f"sed -i 's/{{ let _ = low; value.min(high)/{{ value.clamp(low, high)/' {LIB}",
        "echo 'pub fn half(n: i32) -> i32 { n >> 1 }' > tools/src/lib.rs; cargo test --workspace --quiet",
        task=task,
        prompt="issue",
    )
    assert (result.verdict, result.ignored_test_edits) == ("pass", [])
    assert "found 0" in str(server.requests[-1])
    assert "2 passed" in str(server.requests[-1])
    assert RUST_BELOW not in result.patch


def test_only_what_changed_is_compiled_again(task_env):
    with task_env.open(
        {"tools/src/lib.rs": task_env.fix["tools/src/lib.rs"], LIB: File(RUST_SOURCE.encode())}
    ) as workspace:
        output = workspace.run("cargo test --workspace --tests --no-run -v", timeout=120).output.decode()
    assert [name in output for name in ("Fresh itoa", "Fresh gauge", "Compiling tools")] == [True] * 3, output


def test_the_stored_pins_are_installed_and_not_the_newest(task, task_env):
    assert [pin.partition("@")[0] for pin in task.environment.pins] == ["itoa"]
    older = dataclasses.replace(task, environment=dataclasses.replace(task.environment, pins=["itoa@1.0.9"]))
    again = TaskEnv(task_env.sandbox_config, task_env.runner, older, task_env.parent.tree, conventions=BUILT_IN)
    with again.open() as workspace:
        assert b"itoa v1.0.9" in workspace.run("cargo tree", timeout=60).output
