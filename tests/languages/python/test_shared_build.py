"""One build serves the commits that agree in what it reads, and gives what each commit's own build would."""

import datetime
import logging
import subprocess
import sys

import pytest

from pytest_commitarena.environments.base import ProjectTree
from pytest_commitarena.languages.python.provision import bytecode, project, shared_build
from pytest_commitarena.sandbox.base import Platform
from pytest_commitarena.sandbox.interpreters import RUNNING
from pytest_commitarena.tasks.recipe import Recipe
from pytest_commitarena.util import cache
from pytest_commitarena.util.trees import File

DAY = datetime.date(2025, 12, 3)
STATIC, DYNAMIC = 'version = "1.5"\n', 'dynamic = ["version"]\n'
CODE = '"""A shop."""\nfrom shop.tax import RATE\n__version__ = "1.5"\n'


def manifest(tools, backend, version=STATIC, more=""):
    head = f'[build-system]\nrequires = {tools.split()}\nbuild-backend = "{backend}"\n'
    head += '[project]\nname = "shop"\ndescription = "d"\nreadme = "README.md"\n'
    return f'{head}{version}scripts.shop = "shop:main"\n{more}'


HATCH = manifest("hatchling", "hatchling.build", DYNAMIC, '[tool.hatch.version]\npath = "src/shop/__init__.py"\n')
SETUPTOOLS = manifest(
    "setuptools", "setuptools.build_meta", DYNAMIC, '[tool.setuptools.dynamic]\nversion.attr = "shop.__version__"\n'
)
FROM_GIT = '[tool.hatch]\nversion.source = "vcs"\nbuild.hooks.vcs.version-file = "src/shop/_version.py"\n'
MANIFESTS = {
    "hatch": HATCH,
    "hatch-vcs": manifest("hatchling hatch-vcs", "hatchling.build", DYNAMIC, FROM_GIT),
    "setuptools": SETUPTOOLS,
    "flit": manifest("flit_core", "flit_core.buildapi", DYNAMIC),
    "poetry": manifest("poetry-core", "poetry.core.masonry.api"),
    "pdm": manifest("pdm-backend", "pdm.backend"),
    "uv": manifest("uv_build", "uv_build"),
}


def source(pyproject, changes=()):
    files = {"pyproject.toml": pyproject, "README.md": "Read me.\n", "LICENSE": "Use it.\n"}
    files |= {"src/shop/__init__.py": CODE, "src/shop/tax.py": "RATE = 1\n", "tests/test_a.py": "", **dict(changes)}
    return ProjectTree(cache.digest(files), {path: File(text.encode()) for path, text in files.items()})


def key(pyproject, changes=()):
    reduced = shared_build.reduce(source(pyproject, changes), [""])
    return reduced and reduced.key


@pytest.mark.parametrize("name", MANIFESTS)
def test_a_shared_build_is_that_of_each_commit(backend, name, caplog):
    platform, recipe = Platform(RUNNING), Recipe(install=[""], tag="v1.5")
    later = source(MANIFESTS[name], {"src/shop/tax.py": "RATE = 'the fix'\n", "LICENSE": "Later.\n"})
    shared_build.install(backend, platform, later, recipe, DAY)
    earlier = source(MANIFESTS[name])
    with caplog.at_level(logging.INFO, "pytest_commitarena"):
        caplog.clear()
        shared = shared_build.install(backend, platform, earlier, recipe, DAY.replace(month=2)).project
        assert "build started" not in caplog.text
    own = project.install(backend, platform, earlier, recipe, project.tools_day(DAY))

    def comparable(made):
        files = {**made.support, **made.generated}
        return {path: file for path, file in files.items() if not path.endswith(("RECORD", "uv_cache.json"))}

    assert comparable(shared) == comparable(own)


@pytest.mark.parametrize("pyproject", [HATCH, SETUPTOOLS])
def test_only_what_the_build_reads_makes_another_build(pyproject):
    same = {
        "src/shop/__init__.py": CODE + "X = 1\n",
        "tests/test_b.py": "",
        "news/1.md": "",
        "src/shop/new.py": "",
        "LICENSE": "",
    }
    assert key(pyproject) == key(pyproject + "[tool.ruff]\nfix = true\n", same) is not None
    others = [
        key(pyproject, {"src/shop/__init__.py": CODE.replace("1.5", "1.6")}),
        key(pyproject, {"README.md": "Other.\n"}),
        key(pyproject, {"src/till/__init__.py": ""}),
        key(pyproject, {"src/till.py": ""}),
        key(pyproject.replace("shop:main", "shop:run")),
    ]
    assert len({key(pyproject), None, *others}) == 7


@pytest.mark.parametrize(
    ("pyproject", "changes"),
    [
        (SETUPTOOLS, {"setup.py": "from setuptools import setup\nexec(open('make.py').read())\nsetup()\n"}),
        (SETUPTOOLS, {"src/shop/__init__.py": "from shop.tax import RATE\n__version__ = str(RATE)\n"}),
        (SETUPTOOLS, {"src/shop/__init__.py": CODE + "if RATE:\n    __version__ += '.1'\n"}),
        (SETUPTOOLS, {"setup.cfg": "[options]\nscripts = bin/shop\n"}),
        (SETUPTOOLS + '[[tool.setuptools.ext-modules]]\nname = "fast"\nsources = ["fast.c"]\n', {}),
        (HATCH + 'source = "code"\n', {}),
        (HATCH + "[tool.hatch.build.hooks.custom]\n", {}),
        (HATCH + '[tool.hatch.build.targets.wheel.force-include]\n"data.txt" = "shop/data.txt"\n', {}),
        (MANIFESTS["poetry"] + '[tool.poetry.build]\nscript = "make.py"\n', {}),
        (manifest("setuptools cython", "setuptools.build_meta"), {}),
        (manifest("maturin", "maturin"), {}),
    ],
)
def test_a_build_that_may_read_anything_is_not_shared(pyproject, changes):
    assert key(pyproject, changes) is None


def test_a_project_that_its_reduced_tree_cannot_build_is_built_whole(backend):
    pyproject = manifest("flit_core", "flit_core.buildapi", more='[tool.flit.module]\nname = "tests.test_a"\n')
    made = shared_build.install(backend, Platform(RUNNING), source(pyproject), Recipe(install=[""]), DAY)
    assert "shop" in made.project.groups()


def test_bytecode_is_reused_only_for_the_same_source(tmp_path):
    def compile_and_import(text):
        (tmp_path / "site/rate.py").write_text(text)
        bytecode.main(str(tmp_path / "site"), str(tmp_path / "store"))
        (tmp_path / "site/rate.py").write_text("print('the source was read')")
        return subprocess.check_output([sys.executable, "-c", "import rate"], cwd=tmp_path / "site", text=True)

    (tmp_path / "site").mkdir()
    (tmp_path / "site/broken.py").write_text("print 1")
    assert [compile_and_import(f"print({n})") for n in (1, 2, 1)] == ["1\n", "2\n", "1\n"]
    assert len(list(tmp_path.glob("store/*/*"))) == 2
