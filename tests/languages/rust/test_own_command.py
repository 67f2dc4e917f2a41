"""A verdict is that of `cargo test`, on projects that use what Cargo offers."""

import functools

import pytest

from pytest_commitarena import load_tasks, mine
from pytest_commitarena.languages.rust import Cargo
from pytest_commitarena.registry import Registry
from pytest_commitarena.scoring.changes import collect
from pytest_commitarena.scoring.task_env import TaskEnv
from pytest_commitarena.scoring.verdict import score_changes
from pytest_commitarena.settings import loader
from pytest_commitarena.tasks.repos import snapshots
from tests.support.project import as_tree, open_task
from tests.support.repos import Repo

LIB = "src/lib.rs"
BUG, FIX = "items / size", "items.div_ceil(size)"
BOXES = f"pub fn boxes(items: u32, size: u32) -> u32 {{ {BUG} }}\n"
REST = "#[test]\nfn rest() { assert_eq!(pack::boxes(9, 4), 3); }\n"


def package(name, more="", edition=2021):
    return f'[package]\nname = "{name}"\nversion = "1.0.0"\nedition = "{edition}"\n{more}\n'


MANIFEST = package(
    "pack",
    """
[[test]]
name = "own"
harness = false

[workspace]
members = ["user", "extra"]
default-members = [".", "user"]
""",
    edition=2024,
)
DOCUMENTED = """
/// ```
/// assert_eq!(pack::documented(), 1);
/// ```
pub fn documented() -> u32 { 1 }
"""
SOURCE = f"""#![deny(unused_variables)]
{BOXES}{DOCUMENTED}
pub fn for_example() {{}}
pub fn for_user() {{}}
pub fn for_extra() {{}}
pub fn for_bench() {{}}
pub fn for_own() -> u32 {{ 2 }}
"""
WORKSPACE = {
    "Cargo.toml": MANIFEST,
    ".cargo/config.toml": '[env]\nUNIT = "box"\n',
    LIB: SOURCE,
    "examples/show.rs": "fn main() { pack::for_example() }",
    "benches/time.rs": "#[test] fn time() { pack::for_bench() }",
    "tests/env.rs": '#[test] fn unit() { assert_eq!(std::env::var("UNIT").unwrap(), "box"); }',
    "tests/own.rs": "fn main() { assert_eq!((pack::for_own(), std::env::args().len()), (2, 1)); }",
    "user/Cargo.toml": package("user", '[dependencies]\npack = { path = ".." }'),
    "user/src/lib.rs": "pub fn call() { pack::for_user() }\n#[test] fn calls() { call() }",
    "extra/Cargo.toml": package("extra", '[dependencies]\npack = { path = ".." }'),
    "extra/src/lib.rs": "pub fn call() { pack::for_extra() }",
}
NEW_PROGRAM = '\n[[bin]]\nname = "packer"\npath = "tools/packer.rs"\n'
COMMIT = {
    "Cargo.toml": MANIFEST + NEW_PROGRAM,
    "Cargo.lock": 'version = 4\n\n[[package]]\nname = "pack"\nversion = "0.9.0"\n',
    LIB: (BUG, FIX),
    "tools/packer.rs": "fn main() {}\n",
    "tests/rest.rs": REST,
    "tests/program.rs": '#[test] fn exists() { assert!(!env!("CARGO_BIN_EXE_packer").is_empty()); }',
}


def mine_one(folder, options, files, commit):
    repo = Repo(folder / "pack")
    repo.commit("Start", files)
    repo.commit("Round up", commit)
    mine(repo.path, out=folder, **options)
    (task,) = load_tasks(folder / "tasks.json")
    registry = Registry(loader.from_keywords(options))
    config = registry.sandbox_config(folder)
    return TaskEnv(config, Cargo(), task, snapshots.read(task), conventions=registry.conventions)


@pytest.fixture(scope="module")
def mine_workspace(tmp_path_factory, options):
    return functools.cache(lambda: mine_one(tmp_path_factory.mktemp("workspace"), options, WORKSPACE, COMMIT))


@pytest.fixture(autouse=True)
def _programs(require):
    require("cargo", "cc")


@pytest.fixture
def task_env(mine_workspace):
    return mine_workspace()


def edited(task_env, old, new):
    """The human fix, with one more edit to the library."""
    source = task_env.fix[LIB].data.decode()
    assert old in source
    return task_env.fix | as_tree({LIB: source.replace(old, new)})


def test_a_test_that_does_not_compile_hides_no_other_and_cargos_variables_are_set(task_env):
    assert task_env.task.fail_to_pass == ["tests/program.rs::exists", "tests/rest.rs::rest"]
    assert task_env.task.pass_to_pass == ["tests/env.rs::unit", "user/src/lib.rs::calls"]


def test_a_fix_may_add_a_program_and_remove_a_documented_item(task_env):
    manifest = f'{MANIFEST}{NEW_PROGRAM}\n[dependencies]\nabsent = "1"\n'
    score = score_changes(task_env, edited(task_env, DOCUMENTED, "\n") | as_tree({"Cargo.toml": manifest}))
    assert (score.verdict, score.ignored) == ("pass", ["Cargo.toml"])


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("u32 { 1 }", "u32 { 0 }", "src/lib.rs::(doc)::documented#1"),
        ("pub fn for_user", "/// ```\n/// panic!();\n/// ```\npub fn for_user", "src/lib.rs::(doc)::for_user#1"),
        ("u32 { 2 }", "u32 { 0 }", "tests/own.rs::main"),
        ("for_example", "renamed", "examples/show.rs"),
        ("for_user", "renamed", "user/src/lib.rs::calls"),
        ("for_extra", "renamed", "cargo test --workspace --no-run"),
        ("for_bench", "renamed", "cargo test --benches --no-run"),
        ("for_user() {}", "for_user() { let idle = 1; }", "unused variable"),
    ],
)
def test_what_cargo_refuses_fails(task_env, old, new, cause):
    score = score_changes(task_env, edited(task_env, old, new))
    assert score.verdict == "fail"
    assert cause in f"{score.broken} {score.message} {score.output}"


def test_a_library_that_does_not_compile_hides_no_other_package(task_env):
    run = task_env.run(task_env.fix | as_tree({"user/src/lib.rs": "broken"}))
    assert list(run.broken) == ["user/src/lib.rs", "the package user"]
    assert run.unmet(task_env.task.fail_to_pass) == []


def test_a_crash_and_a_hang_outside_rusts_harness_hide_no_other_test(task_env):
    changes = edited(task_env, "u32 { 2 }", "u32 { loop {} }")
    crashing = "#[test] fn aborts() { std::process::abort() }\n#[test] fn later() {}"
    run = task_env.with_task(test_timeout=5).run(changes | as_tree({"tests/env.rs": crashing}))
    unmet = {test: run.outcomes[test] for test in run.unmet(list(run.outcomes))}
    assert unmet == {"tests/env.rs::aborts": "crashed", "tests/own.rs::main": "timeout"}
    assert {"tests/env.rs::later", "user/src/lib.rs::calls", "src/lib.rs::(doc)::documented#1"} <= set(run.passed)


def test_what_is_left_out_does_not_run(task_env):
    left_out = ["tests/env.rs::unit", "tests/own.rs::main", "user/src/lib.rs", "src/lib.rs::(doc)"]
    assert sorted(task_env.with_task(left_out=left_out).run(task_env.fix).outcomes) == task_env.task.fail_to_pass


def test_a_stale_lock_file_is_named_and_its_rewrite_is_no_edit(task_env):
    assert "Cargo.lock is not used as it is: it is out of date" in Cargo().describe_environment(
        task_env.task.environment.recipe
    )
    with task_env.open() as workspace:
        assert workspace.run("cargo build && git diff --exit-code", timeout=120).exit_code == 0
        assert collect(task_env, workspace).changes == {}


def test_clippy_and_rustfmt_work_offline(task_env, require):
    require("cargo-clippy", "cargo-fmt")
    with task_env.open(as_tree({LIB: f"{SOURCE}pub fn late() -> u8 {{ return 1; }}\n"})) as workspace:
        assert b"needless_return" in workspace.run("cargo clippy", timeout=120).output
        assert workspace.run("cargo fmt && cargo fmt --check && ! git diff --quiet", timeout=60).exit_code == 0


def test_a_package_that_the_lock_file_lacks_is_pinned_and_the_others_keep_their_versions(backend):
    lock = 'version = 4\n[[package]]\nname = "itoa"\nversion = "1.0.9"\n'
    lock += 'source = "registry+https://github.com/rust-lang/crates.io-index"\n'
    files = {"Cargo.toml": package("pack", '[dependencies]\nitoa = "1"\nfnv = "=1.0.7"'), "Cargo.lock": lock, LIB: ""}
    environment = open_task(backend, Cargo(), as_tree(files)).task.environment
    assert environment.pins == ["fnv@1.0.7", "itoa@1.0.9"]
    assert "Cargo adds fnv@1.0.7" in Cargo().describe_environment(environment.recipe)


def test_features_are_found_by_compiling_in_the_2018_edition(tmp_path, options):
    files = {
        "Cargo.toml": package("pack", "[features]\nrefused = []\nshipping = []", edition=2018),
        LIB: '#[cfg(feature = "refused")]\ncompile_error!("no");\n#[cfg(feature = "shipping")]\npub mod packing;\n',
        "src/packing.rs": BOXES,
    }
    fixed = BOXES.replace(BUG, FIX) + REST.replace("pack::", "")
    task = mine_one(tmp_path, options, files, {"src/packing.rs": fixed}).task
    assert (task.fail_to_pass, task.environment.recipe.options) == ([f"{LIB}::packing::rest"], ["--features=shipping"])


def test_a_member_outside_the_default_ones_gives_a_task_though_another_cannot_be_built(tmp_path, options):
    files = {
        "Cargo.toml": '[workspace]\nmembers = ["main", "pack", "foreign"]\ndefault-members = ["main"]',
        **{f"{name}/Cargo.toml": package(name) for name in ("main", "pack", "foreign")},
        "main/src/lib.rs": "#[test] fn other() {}",
        "pack/src/lib.rs": BOXES,
        "foreign/src/lib.rs": "",
        "foreign/build.rs": 'fn main() { panic!("This is for another system."); }',
    }
    task_env = mine_one(tmp_path, options, files, {"pack/src/lib.rs": (BUG, FIX), "pack/tests/rest.rs": REST})
    assert task_env.task.fail_to_pass == ["pack/tests/rest.rs::rest"]
    assert task_env.task.pass_to_pass == ["main/src/lib.rs::other"]
    with task_env.open(task_env.fix) as workspace:
        done = workspace.run(Cargo().command(task_env.task, task_env.task.fail_to_pass), timeout=120)
    assert done.exit_code == 0, done.output
