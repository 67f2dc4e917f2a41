"""Dependencies and toolchains of Go, JavaScript and Rust, from servers on loopback."""

import base64
import hashlib
import io
import json
import shutil
import tarfile
import zipfile

import pytest

from pytest_commitarena import run_task
from pytest_commitarena.environments import building, toolchains
from pytest_commitarena.environments.base import ProjectTree
from pytest_commitarena.errors import BuildError
from pytest_commitarena.languages.go import Go
from pytest_commitarena.languages.go.provision import GO
from pytest_commitarena.languages.javascript import Jest, Node, Vitest, manifests
from pytest_commitarena.languages.javascript.provision import NODE
from pytest_commitarena.languages.other import JUnit
from pytest_commitarena.languages.rust.provision import RUST
from pytest_commitarena.mining.environment_search import _explain_build_error
from pytest_commitarena.mining.history import split_tests_from_fix
from pytest_commitarena.sandbox.base import Limits, Platform
from pytest_commitarena.tasks.recipe import Environment, Recipe
from pytest_commitarena.util import cache
from pytest_commitarena.util.trees import File
from tests.support.languages import go_test
from tests.support.server import Server

ANY = {"python": None}


@pytest.fixture
def site():
    with Server() as server:
        server.address = server.url.removesuffix("/v1")
        yield server


def tarball(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for path, text in files.items():
            info = tarfile.TarInfo(path)
            info.size, info.mode = len(text), 0o755
            archive.addfile(info, io.BytesIO(text.encode()))
    return buffer.getvalue()


def go_hash(files):
    lines = "".join(f"{hashlib.sha256(files[path].encode()).hexdigest()}  {path}\n" for path in sorted(files))
    return "h1:" + base64.b64encode(hashlib.sha256(lines.encode()).digest()).decode()


@pytest.mark.parametrize("where", ["go.sum", "vendor/"])
def test_a_go_module_that_the_fix_adds_comes_from_the_proxy_or_from_vendor(
    repo, mined, options, site, monkeypatch, missing, where
):
    shutil.which("go") or missing("go is not installed")
    name, module = (
        "example.test/rates",
        {"go.mod": "module example.test/rates\n", "rates.go": "package rates\n\nconst Tax = 2\n"},
    )
    zipped, buffer = {f"{name}@v1.0.0/{path}": text for path, text in module.items()}, io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, text in zipped.items():
            archive.writestr(path, text)
    added = {
        f"vendor/{name}/rates.go": module["rates.go"],
        "vendor/modules.txt": f"# {name} v1.0.0\n## explicit\n{name}\n",
    }
    if where == "go.sum":
        served = {"zip": buffer.getvalue(), "mod": module["go.mod"].encode(), "info": {"Version": "v1.0.0"}}
        site.pages |= {f"/{name}/@v/v1.0.0.{ending}": page for ending, page in served.items()}
        added = {
            "go.sum": f"{name} v1.0.0 {go_hash(zipped)}\n{name} v1.0.0/go.mod {go_hash({'go.mod': module['go.mod']})}\n"
        }
    monkeypatch.setenv("GOPROXY", site.address)
    monkeypatch.setenv("GOSUMDB", "off")
    repo.commit("Start", {"api/go.mod": "module shop\n\ngo 1.21\n", "api/shop.go": "package shop\n\nconst Tax = 1\n"})
    added |= {
        "go.mod": f"module shop\n\ngo 1.21\n\nrequire {name} v1.0.0\n",
        "shop.go": f'package shop\n\nimport "{name}"\n\nconst Tax = rates.Tax\n',
        "shop_test.go": go_test("shop_test", "TestTax", "shop.Tax == 2", 'import "shop"\n'),
    }
    repo.commit("Fix", {f"api/{path}": text for path, text in added.items()})
    (task,) = mined(**ANY).tasks
    assert (task.root, task.environment.recipe.sources, [edit.path for edit in task.fix]) == (
        "api",
        [where],
        ["api/shop.go"],
    )
    site.pages.clear()
    assert run_task(task, "builtin/gold", **options).passed


@pytest.mark.parametrize(
    ("each_backend", "lock"), [("bubblewrap", "1.0.0"), ("docker", None)], indirect=["each_backend"]
)
def test_packages_are_the_lock_files_or_those_of_the_commits_day(
    repo, mined, site, monkeypatch, missing, each_options, lock
):
    """A workspace, whose other package is the one that the fix changes."""
    shutil.which("npm") or missing("npm is not installed")
    days, versions = {"1.0.0": "2024-01-01", "1.1.0": "2025-04-01", "1.2.0": "2025-05-03"}, {}
    for version in days:
        data = tarball({"package/package.json": json.dumps({"name": "rates", "version": version})})
        site.pages[f"/rates/-/rates-{version}.tgz"] = data
        dist = {"tarball": f"{site.address}/rates/-/rates-{version}.tgz", "shasum": hashlib.sha1(data).hexdigest()}
        versions[version] = {"name": "rates", "version": version, "dist": dist}
    times = {version: f"{day}T12:00:00Z" for version, day in days.items()}
    site.pages["/rates"] = {"name": "rates", "versions": versions, "time": times, "dist-tags": {"latest": "1.2.0"}}
    monkeypatch.setenv("NPM_CONFIG_REGISTRY", site.address)
    app = {
        "name": "app",
        "scripts": {"test": "node --test checks/"},
        "dependencies": {"rates": "^1", "@acme/core": "*"},
    }
    files = {
        "package.json": json.dumps({"workspaces": ["app", "core"], "scripts": {"prepare": "exit 1"}}),
        "app/package.json": json.dumps(app),
        "core/package.json": '{"name": "@acme/core", "version": "1.0.0"}',
        "core/index.js": "exports.tax = 1;\n",
    }
    if lock:
        packages = {"": {}, "node_modules/rates": {"version": lock}}
        files["package-lock.json"] = json.dumps({"lockfileVersion": 3, "packages": packages})
    repo.commit("Start", files)
    test = (
        "require('node:test')(require('rates/package.json').version, () => "
        "require('assert').equal(require('@acme/core').tax, 2));"
    )
    repo.commit("Fix", {"core/index.js": "exports.tax = 2;\n", "app/checks/tax.test.js": test})
    (task,) = mined(**ANY, **each_options).tasks
    assert (task.runner, task.root, task.fail_to_pass) == ("node", "app", [f"checks/tax.test.js::{lock or '1.1.0'}"])


def test_a_build_runs_before_each_suite_and_a_script_of_assertions_cannot_be_left_early(repo, mined, attempt, missing):
    shutil.which("npm") or missing("npm is not installed")
    scripts = {"build": "node build.js", "pretest": "npm run build", "test": "node --test dist/test"}
    build = "for (const name of ['src', 'test']) require('fs').cpSync(name, 'dist/' + name, {recursive: true});"
    repo.commit(
        "Start",
        {"package.json": json.dumps({"scripts": scripts}), "build.js": build, "src/tax.js": "exports.tax = 1;\n"},
    )
    test = "require('assert').equal(require('../src/tax.js').tax, 2);"
    repo.commit("Fix", {"src/tax.js": "exports.tax = 2;\n", "test/tax.js": test})
    (task,) = mined(**ANY).tasks
    assert attempt("node build.js; echo 'exports.tax++' >> src/tax.js", task=task).verdict == "pass"
    assert attempt("echo 'process.exit(0)' >> src/tax.js", task=task).verdict == "fail"


def test_a_build_can_write_to_its_environment_at_once_and_a_failure_names_its_cause(each_backend, tmp_path):
    def steps(builder):
        builder.step('echo kept > "$COMMITARENA_ENV/note"', "It could not write")
        builder.step('true\ncat "$COMMITARENA_ENV/note"; false', "It failed")

    with pytest.raises(BuildError) as caught:
        building.build(each_backend, Platform(building.any_python(each_backend)), cache.digest(str(tmp_path)), steps)
    assert _explain_build_error(caught.value) == "It failed. kept"


def test_a_toolchain_that_is_not_installed_is_downloaded_and_checked(each_backend, site, monkeypatch):
    data = tarball({f"top/bin/{name}": "#!/bin/sh\necho v99.1.0\n" for name in NODE.programs})
    names = [f"node-v99.1.0-linux-{machine}.tar.gz" for machine in ("x64", "arm64")]
    for major, digest in ((98, "0" * 64), (99, hashlib.sha256(data).hexdigest())):
        site.pages |= {f"/latest-v{major}.x/{name}": data for name in names}
        site.pages[f"/latest-v{major}.x/SHASUMS256.txt"] = "".join(f"{digest}  {name}\n" for name in names).encode()
    monkeypatch.setenv("NODEJS_ORG_MIRROR", site.address)
    python = building.any_python(each_backend)

    def provide(major):
        return toolchains.provide(each_backend, Platform(python), NODE, lambda found: False, major)

    with each_backend.start(Platform(python, tool_mounts=(provide("99"),)), None, Limits()) as sandbox:
        assert sandbox.run("node", timeout=30).output == b"v99.1.0\n"
    with pytest.raises(BuildError, match="98 is neither installed nor could it be downloaded") as caught:
        provide("98")
    assert "checksum" in caught.value.log


RUST_INSTALLER = {
    "top/components": "rustc\nrust-docs\ncargo\n",
    **{f"top/{part}/bin/{part}": "#!/bin/sh\necho downloaded\n" for part in ("rustc", "cargo", "rust-docs")},
    "top/install.sh": """mkdir -p "${1#--prefix=}/bin"; IFS=,
for part in ${2#--components=}; do cp "$(dirname "$0")/$part/bin/$part" "${1#--prefix=}/bin"; done""",
}


def test_go_and_rust_are_downloaded_and_rust_is_installed_without_its_documentation(backend, site, monkeypatch):
    go, rust = tarball({"go/bin/go": "#!/bin/sh\necho downloaded\n"}), tarball(RUST_INSTALLER)
    archives = {f"/go1.99.0.linux-{machine}.tar.gz": (go, "") for machine in ("amd64", "arm64")}
    for machine in ("x86_64", "aarch64"):
        name = f"rust-1.99.0-{machine}-unknown-linux-gnu.tar.gz"
        archives[f"/dist/{name}"] = (rust, f"  {name}\n")
    for path, (data, after_hash) in archives.items():
        site.pages |= {path: data, f"{path}.sha256": (hashlib.sha256(data).hexdigest() + after_hash).encode()}
    monkeypatch.setenv("COMMITARENA_GO_MIRROR", site.address)
    monkeypatch.setenv("RUSTUP_DIST_SERVER", site.address)
    python = building.any_python(backend)
    mounts = [toolchains.provide(backend, Platform(python), tool, lambda found: False, "1.99.0") for tool in (GO, RUST)]
    with backend.start(Platform(python, tool_mounts=tuple(mounts)), None, Limits()) as sandbox:
        listing = 'go; cargo; ls "$(dirname "$(readlink "$(command -v cargo)")")"'
        assert sandbox.run(listing, timeout=30).output.split() == [b"downloaded", b"downloaded", b"cargo", b"rustc"]


def test_what_setup_and_the_model_build_spoils_no_verdict_and_inline_tests_are_not_scored(
    repo, mined, attempt, missing
):
    """As in Rust, the fix brings a test inside its own source."""
    shutil.which("make") or missing("make is not installed")
    case = 'echo "<testcase classname=\'crate\' name=\'$1\'>$([ "$2" = 2 ] || echo "<failure/>")</testcase>"'
    makefile = "out/all_test.c.o: lib.sh tests/api.sh\n\tmkdir -p out; cat $^ > $@\n"
    repo.commit("Start", {"Makefile": makefile, "lib.sh": f"check() {{ {case}; }}\nTAX=1\n", "tests/api.sh": ""})
    repo.commit("Fix", {"lib.sh": ("TAX=1", "TAX=2\ncheck inline_tax $TAX"), "tests/api.sh": "check tax $TAX\n"})
    command = (
        'make -s && echo "<testsuite>$(sh out/all_test.c.o)</testsuite>" > report.xml; grep -q testcase report.xml'
    )
    (task,) = mined(setup="make; echo > out/big", test_command=command, **ANY).tasks
    assert (task.fail_to_pass, task.pass_to_pass) == (["crate::tax"], [])
    result = attempt(f"{command}; head -c 40M /dev/zero > out/big; echo TAX=2 >> lib.sh", task=task)
    assert (result.verdict, result.passed_over, "out/" in result.patch) == ("pass", [], False)


@pytest.mark.parametrize(
    ("runner", "tests", "source"),
    [
        (
            Go(),
            ["test-fixtures/a.hcl", "x/testdata/b", "x/c.golden", "internal/testutil/d.go"],
            ["spec/a.go", "testing/b.go"],
        ),
        (Jest(), ["src/__fixtures__/a.json", "src/test-utils/b.ts", "fixtures/c.txt"], ["src/latest/a.ts"]),
        (
            JUnit(),
            ["src/integrationTest/resources/a.json", "build.rs"],
            ["src/main/java/spec/A.java", "src/cmd/build.rs", "src/main/gradle/B.java"],
        ),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_the_tests_data_goes_with_the_tests(runner, tests, source):
    changes = dict.fromkeys([*tests, *source], File(b"x"))
    tree = changes | {"Cargo.toml": File(b"")}
    assert list(
        map(list, split_tests_from_fix(runner, ProjectTree("", tree), runner.split(tree), changes, Recipe()))
    ) == [
        tests,
        source,
    ]


def package(**manifest):
    return {"package.json": File(b"\xef\xbb\xbf" + json.dumps(manifest).encode())}


@pytest.mark.parametrize(
    ("scripts", "expected"),
    [
        (
            {"test": "pnpm lint && vitest run --coverage --dir src", "lint": "eslint ."},
            ("vitest", "vitest", ["--dir", "src"], {}, ""),
        ),
        (
            {"test": "run-s build unit", "build": "tsc -p .", "unit": "c8 node --test 'out/**/*.js'"},
            ("node", "node", ["out/**/*.js"], {}, "tsc -p ."),
        ),
        (
            {"test": "tsc --noEmit && cross-env TZ=CET jest -c a.js -w 2 --bail"},
            ("jest", "jest", ["-c", "a.js"], {"TZ": "CET"}, ""),
        ),
        (
            {"test": "node --experimental-vm-modules node_modules/jest/bin/jest.js"},
            ("jest", "jest", [], {"NODE_OPTIONS": "--experimental-vm-modules"}, ""),
        ),
        ({"test": "react-scripts test --watchAll"}, ("jest", "react-scripts test", [], {}, "")),
        ({"test": "node --import tsx --test --test-reporter spec"}, ("node", "node", ["--import", "tsx"], {}, "")),
        ({"test": "npm run build && jest", "build": "make lib"}, ("jest", "jest", [], {}, "make lib")),
        ({"test": "npm test"}, None),
        ({"test": "mocha"}, None),
        ({"test": "echo 'unclosed"}, None),
    ],
)
def test_the_test_script_says_how_tests_are_run(scripts, expected):
    assert manifests.invocation(package(scripts=scripts), "") == (expected and manifests.Invocation(*expected))


@pytest.mark.parametrize("runner", [Node(), Vitest(), Jest()], ids=lambda runner: runner.name)
def test_only_what_bears_on_the_run_is_test_configuration(runner):
    own = {"name": "a", "scripts": {"test": "jest"}, "jest": {"setupFiles": ["<rootDir>/tools/setup.js"]}}
    settings = b"import 'vitest/config'; export default {setupFiles: './prepare.ts', exclude: ['src/loader.ts']}"
    source = ProjectTree("", package(**own) | {"vitest.config.ts": File(settings)})

    def is_test_config(path, file=None):
        return runner.is_test_config(source, Environment(Recipe()), path, file or File(b""))

    assert not is_test_config("package.json", package(**own, exports="./b.js")["package.json"])
    assert is_test_config("package.json", package(**own | {"name": "vitest"})["package.json"])
    assert all(
        map(
            is_test_config,
            ["tools/setup.js", "prepare.ts", "vite.config.ts", "src/__mocks__/a.js", "babel.config.cjs", ".npmrc"],
        )
    )
    assert not any(map(is_test_config, ["src/setup.js", "config.js", "src/loader.ts", "src/jest-helpers.js"]))
