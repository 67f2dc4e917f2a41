"""Who owns a file follows from who imports it."""

import pytest

from pytest_commitarena.environments.base import ProjectTree
from pytest_commitarena.languages.conventions import BUILT_IN
from pytest_commitarena.registry import Registry
from pytest_commitarena.scoring.ownership import usage_in
from pytest_commitarena.settings import loader
from pytest_commitarena.tasks.recipe import Environment, Recipe
from tests.support.project import as_tree

JS = {"package.json": "{}", "src/pack.ts": "", "test/pack.test.ts": "import '../src/pack.js'\n"}
PY = {"shop/__init__.py": "", "shop/pack.py": "", "tests/test_pack.py": "from shop import pack\n"}
GO = {"go.mod": "module a.invalid/s", "pack/pack.go": "package pack\n", "pack/pack_test.go": "package pack\n"}
JAVA = {"pom.xml": "", "src/main/java/a/b/Pack.java": "package a.b;", "src/test/java/a/b/PackTest.java": "package a.b;"}
RUST = {"Cargo.toml": "[package]\nname = 'shop'", "src/pack.rs": "", "src/lib.rs": "mod pack;", "tests/pack.rs": ""}
PROJECTS = {".ts": ("vitest", JS), ".py": ("pytest", PY), ".go": ("go", GO), ".java": ("maven", JAVA)}
PROJECTS |= {".rs": ("cargo", RUST), ".json": ("vitest", JS)}


def owner(path, text="", *, source="", test="", more=None):
    """Add `path` to its language's project, `source` to the source and `test` to the test."""
    name, files = PROJECTS[path[path.rindex(".") :]]
    own, its_test = (next(one for one in files if "pack." in one.lower()), [*files][-1])
    files = files | {path: text, own: files[own] + source, its_test: files[its_test] + test} | (more or {})
    runner, tree = Registry(loader.from_keywords({})).runner(name), as_tree(files)
    split = runner.split(tree)
    usage = usage_in(runner, ProjectTree("", tree, conventions=BUILT_IN), split, Environment(Recipe()))
    if split.is_test(path):
        return "freed" if usage.is_source(path) else "test"
    if usage.is_support(path):
        return "support"
    return "doubtful" if usage.doubtful([path], [own]) else "source"


def case(expected, path, text="", **uses):
    return pytest.param(expected, path, text, uses, id=f"{expected}-{path}")


GO_MOCK, JAVA_FAKE = "package mocks\ntype Clock struct{}", "package a.b; public class FakeClock {}"
IMPORT_MOCKS = 'import "a.invalid/s/internal/mocks"\nvar c mocks.Clock'


@pytest.mark.parametrize(
    ("expected", "path", "text", "uses"),
    [
        case("freed", "src/ab-test.ts", source="import { a } from './ab-test.js'"),
        case("freed", "src/ab-test.ts", source="\ufeffconst a = require('./ab-test');\r\n"),
        case("freed", "src/api.spec.ts", source="export * from '@/api.spec'"),
        case("freed", "src/fixtures/index.ts", source="await import('./fixtures')", test="import '../src/fixtures'"),
        case("freed", "src/fixtures/teams.json", source="import teams from './fixtures/teams.json'"),
        case("freed", "src/test/page.ts", source="import page from './test/page'"),
        case("freed", "shop/ab_test.py", source="from . import ab_test"),
        case("freed", "shop/test_connection.py", source="from shop.test_connection import ping"),
        case("freed", "fixtures/f.go", "func Load() {}", source='import "a.invalid/s/fixtures"\nvar a = fixtures.Load'),
        case("freed", "src/fixtures/mod.rs", source="use crate::fixtures::load;"),
        case("test", "src/ab-test.ts"),
        case("test", "src/ab-test.ts", source="// import './ab-test'\nconst name = './ab-test'"),
        case("test", "src/ab-test.ts", "import { it } from 'vitest'", source="import './ab-test'"),
        case("test", "src/ab-test.ts", more={"src/a.stories.ts": "import './ab-test'"}),
        case("test", "test/utils.ts", source="import './utils'", more={"src/utils.ts": ""}),
        case("test", "src/test/make.ts", source="import './test/make'", test="import '../src/test/make'"),
        case("test", "tests/factories.py", source="from tests import factories"),
        case("test", "pack/export_test.go", "package pack\nvar size = 1", source="func f(size int) {}"),
        case("test", "src/test/java/a/b/Size.java", "package a.b; class Size {}", source="class P { class Size {} }"),
        case("test", "src/fixtures/mod.rs", source="#[cfg(test)]\nmod tests { use crate::fixtures::load; }"),
        case("support", "src/mocks/clock.ts", test="import '../src/mocks/clock'"),
        case("support", "src/mocks/clock.ts", test="import '@/mocks'", more={"src/mocks/index.ts": "import './clock'"}),
        case("support", "src/mocks/pack.ts", "import '../pack'", test="import '../src/mocks/pack'"),
        case("support", "src/mocks/rows.json", test="import rows from '../src/mocks/rows.json'"),
        case("support", "src/render.ts", "import '@testing-library/dom'", test="import '../src/render'"),
        case("support", "shop/fakes.py", test="from shop.fakes import Clock"),
        case("support", "internal/mocks/clock.go", GO_MOCK, test=IMPORT_MOCKS),
        case("support", "pack/mock_clock.go", "package pack\ntype MockClock struct{}", test="var c MockClock"),
        case("support", "src/main/java/a/b/FakeClock.java", JAVA_FAKE, test="class PackTest { FakeClock clock; }"),
        case("support", "src/mock.rs", test="use shop::{mock, pack};"),
        case("support", "src/mock.rs", source="#[cfg(test)]\nmod tests { use crate::mock::Clock; }"),
        case("source", "src/mocks/clock.ts"),
        case("source", "src/mocks/clock.ts", source="import './mocks/clock'", test="import '../src/mocks/clock'"),
        case("source", "shop/testing.py", more={"tests/test_testing.py": "import shop.testing"}),
        case("source", "shop/fakes.py", source="BACKEND = 'shop.fakes.Mail'", test="import shop.fakes"),
        case("source", "shop/hooks.py", "import pytest", test="import shop.hooks", more={"a.toml": "a='shop.hooks'"}),
        case("source", "internal/mocks/clock.go", GO_MOCK, source=IMPORT_MOCKS, test=IMPORT_MOCKS),
        case("source", "src/main/java/a/b/FakeClock.java", JAVA_FAKE, source="class P { FakeClock c; }"),
        case("source", "src/cli.ts", "import './pack'", test="import '../src/cli'"),
        case("source", "src/clock.ts", source="import './clock'", test="import '../src/clock'"),
        case("source", "src/clock.ts", more={"test/clock.test.ts": "import '../src/clock'"}),
        case("doubtful", "src/clock.ts", test="import '../src/clock'"),
        case("doubtful", "shop/factories.py", "from . import pack", test="from shop import factories"),
    ],
)
def test_the_owner(expected, path, text, uses):
    assert owner(path, text, **uses) == expected
