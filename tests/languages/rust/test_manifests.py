"""What is read from Cargo's manifests and lock files."""

import tomllib

import pytest

from pytest_commitarena.environments.base import ProjectTree
from pytest_commitarena.languages.conventions import BUILT_IN
from pytest_commitarena.languages.rust import Cargo, manifests
from pytest_commitarena.mining.candidates.commits import CommitReader
from pytest_commitarena.mining.candidates.history import History
from pytest_commitarena.registry import Registry
from pytest_commitarena.settings import loader
from pytest_commitarena.tasks.recipe import Environment, Recipe
from pytest_commitarena.tasks.repos.repository import Repository
from pytest_commitarena.util.trees import File

PACKAGE = '[package]\nname = "a"\nversion = "1.0.0"\n'


def tree(files):
    return {path: File(text.encode()) for path, text in files.items()}


@pytest.mark.parametrize(
    ("path", "root"),
    [("rs/a/src/lib.rs", "rs"), ("rs/fuzz/tests/t.rs", "rs/fuzz"), ("rs/a/tests/test_a.py", None), ("x/a.rs", None)],
)
def test_a_members_root_is_its_workspace(path, root):
    files = {"rs/Cargo.toml": '\ufeff[workspace]\r\nexclude = ["fuzz"]', "rs/a/Cargo.toml": PACKAGE}
    assert Cargo().root_of(tree(files | {"rs/fuzz/Cargo.toml": PACKAGE}), path) == root


def test_pins_keep_other_sources_and_lose_credentials():
    pins = ["a@1.0.0+x", "b@0.1.0 git+https://git.example/b#abc", "c@0.1.0 git+ssh://git@ssh.example/c#abc"]
    lock = manifests.lock_with(pins).data.decode().replace("git.example", "me:secret@git.example")
    assert manifests.pins_in(lock) == pins


@pytest.mark.parametrize(
    ("edit", "is_protected"),
    [
        ('description = "A"\n[lints.rust]\nunused = "allow"\n[lib]\ncrate-type = ["cdylib", "rlib"]', False),
        ('[[bin]]\nname = "b"\ntest = false\n[[example]]\nname = "c"', False),
        ('[[bin]]\nname = "b"\nharness = false', True),
        ('build = "src/steer.rs"', True),
        ("autotests = false", True),
        ("[lib]\ndoctest = false", True),
        ('[[test]]\nname = "t"\npath = "src/easy.rs"', True),
        ('[patch.crates-io]\nb = { path = "b" }', True),
        ("[profile.test]\noverflow-checks = false", True),
        ("[not toml", True),
    ],
)
def test_only_what_steers_tests_or_dependencies_is_protected_in_a_manifest(edit, is_protected):
    source = ProjectTree("", tree({"Cargo.toml": PACKAGE}))
    edited = File(f"{PACKAGE}{edit}".encode())
    assert Cargo().is_test_config(source, Environment(Recipe()), "Cargo.toml", edited) == is_protected


def test_a_manifest_gets_its_protected_part_back_and_keeps_a_new_program():
    old = f'{PACKAGE}[[bin]]\nname = "old"\nharness = false\n'
    edited = f'{PACKAGE}[[bin]]\nname = "old"\n[[bin]]\nname = "new"\n[dependencies]\nb = "1"'
    merged = Cargo().mixed_file("Cargo.toml").with_tests_of(File(edited.encode()), File(old.encode()))
    assert tomllib.loads(merged.data.decode()) == tomllib.loads(f'{old}[[bin]]\nname = "new"')


def test_the_shared_build_has_no_code_and_outlasts_a_release():
    old = tree(
        {"Cargo.toml": f'{PACKAGE}[[test]]\nname = "secret"', "src/lib.rs": "fn secret() {}", "tests/secret.rs": ""}
    )
    assert "secret" not in str(manifests.without_source(old))
    released, changed = (
        old | tree({"Cargo.toml": text})
        for text in (PACKAGE.replace("1.0", "2.0"), f'{PACKAGE}[dependencies]\nb = "1"')
    )
    assert (
        manifests.dependency_settings(released)
        == manifests.dependency_settings(old)
        != manifests.dependency_settings(changed)
    )


def test_a_sample_package_among_the_tests_is_no_root():
    sample = {"tests/data/c/Cargo.toml": PACKAGE}
    assert Cargo().root_of(tree(sample), "tests/data/c/src/lib.rs") is None
    assert Cargo().root_of(tree(sample | {"Cargo.toml": PACKAGE}), "tests/data/c/src/lib.rs") == ""


def test_the_manifest_that_is_shown_names_no_hidden_test():
    manifest = f'{PACKAGE}[dependencies]\nb = "1"\n[[test]]\nname = "old"\n[[test]]\nname = "hidden"\n'
    tests = tree({"Cargo.toml": manifest, "tests/hidden/Cargo.toml": PACKAGE})
    shown = manifests.without_new_tests(tree({"tests/old.rs": ""}), tests)
    assert shown.pop("tests/hidden/Cargo.toml") is None
    assert manifests.read(shown, "") == tomllib.loads(manifest) | {"test": [{"name": "old"}]}


def test_a_later_release_of_the_project_among_its_dependencies_is_seen():
    source = ProjectTree("", tree({"Cargo.toml": PACKAGE}))
    assert manifests.later_releases(source, ["a@0.9.0", "a@1.0.0", "a@1.0.10", "b@2.0.0"]) == ["a@1.0.10"]


def test_python_tests_outvote_tests_inside_a_rust_extension(repo):
    rust = {"src/a.rs": "#[test] fn a() {}", "src/b.rs": "#[test] fn b() {}"}
    repo.commit("Start", {"Cargo.toml": PACKAGE, "lib.py": "", **dict.fromkeys(rust, "")})
    repo.commit("Fix", {"lib.py": "a = 1", "tests/test_a.py": "def test_a(): pass", **rust})
    settings = loader.from_keywords({})
    history = History(Repository(str(repo.path)), settings)
    reader = CommitReader(history, Registry(settings).runners_for_mining(), BUILT_IN)
    assert reader.examine(next(history.commits())).runner.name == "pytest"


@pytest.mark.parametrize(
    ("files", "least"),
    [
        ({"Cargo.toml": f'{PACKAGE}edition = "2021"\n'}, "1.0"),
        ({"Cargo.toml": f'{PACKAGE}edition = "2024"\nrust-version = "1.88"\n'}, "1.88"),
        ({"Cargo.toml": '[workspace.package]\nedition = "2024"\n'}, "1.85"),
        ({"Cargo.toml": "[workspace]\n", "a/Cargo.toml": f'{PACKAGE}edition = "2024"\n'}, "1.85"),
    ],
)
def test_the_oldest_rust_that_is_allowed_knows_the_edition(files, least):
    assert str(manifests.least_rust(ProjectTree("", tree(files)))) == least
