"""A project's own package indexes are asked as its package manager would ask them. All are real, on loopback."""

import dataclasses
import datetime
import tomllib

import pytest

from pytest_commitarena.environments.base import EnvironmentRequest, ProjectTree
from pytest_commitarena.errors import BuildError
from pytest_commitarena.languages.python.provision import install, project_indexes, resolve
from pytest_commitarena.languages.python.provision.project_indexes import Indexes
from pytest_commitarena.sandbox.base import Limits
from pytest_commitarena.sandbox.interpreters import RUNNING
from pytest_commitarena.tasks.recipe import Environment, Recipe
from pytest_commitarena.util import cache, records
from pytest_commitarena.util.trees import File
from tests.support.packages import IndexHandler, publish, wheel
from tests.support.server import Handler, Server

BACKEND = f"""
import pathlib
def build_editable(folder, *arguments, **options):
    pathlib.Path("built_by").write_text(ORIGIN)
    name = "shop-1-py3-none-any.whl"
    pathlib.Path(folder, name).write_bytes({wheel("shop", "1", {}, ["rates", "common"])!r})
    return name
"""


class OpenIndex(Handler):
    def do_GET(self):
        self.server.requests.append(self.path)
        page = self.server.pages.get(self.path)
        self.send(404 if page is None else 200, page or b"", {"Content-Type": "application/vnd.pypi.simple.v1+json"})

    def do_HEAD(self):
        self.send(405, b"")


class Index(Server):
    """An index whose packages all have one version, and say where they came from."""

    def __init__(self, origin, *names, handler=OpenIndex):
        super().__init__(handler)
        self.origin, self.url = origin, f"http://127.0.0.1:{self.server_port}/simple"
        for name in names:
            self.add(name)

    def add(self, name, code="", requires=()):
        files = {f"{name}.py": f"ORIGIN = {self.origin!r}\n{code}"}
        publish(self, name, "9", files, day="2020-01-01", requires=requires)

    @property
    def asked(self):
        return {path.split("/")[2] for path in self.requests if path.startswith("/simple/")}


@pytest.fixture
def public(monkeypatch):
    """Stands in for PyPI."""
    with Index("public", "pytest", "common", "editables", "wheel") as index:
        monkeypatch.setenv("UV_DEFAULT_INDEX", index.url)
        yield index


@pytest.fixture
def own():
    with Index("own", "rates", "common", "pytest") as index:
        yield index


def tree(**texts):
    files = {name.replace("_", "."): File(text.encode()) for name, text in texts.items()}
    return ProjectTree(cache.digest(files), files)


def uv_project(url, dependencies=("rates", "common"), more=""):
    return tree(
        pyproject_toml=f"""
        [project]
        name = "shop"
        version = "1"
        dependencies = {list(dependencies)}
        [[tool.uv.index]]
        name = "own"
        url = "{url}"
        explicit = true
        [tool.uv.sources]
        rates = {{ index = "own" }}
        maker = {{ index = "own" }}
        {more or "[tool.uv]"}
        package = false
        """
    )


def built_by_maker(public, own):
    for index in (public, own):
        index.add("maker", BACKEND)
    return uv_project(own.url, more='[build-system]\nrequires = ["maker"]\nbuild-backend = "maker"\n[tool.other]')


def poetry_project(url, priority, rates='"*"'):
    return tree(
        pyproject_toml=f"""
        [tool.poetry]
        package-mode = false
        dependencies = {{ rates = {rates}, common = "*" }}
        source = [{{ name = "own", url = "{url}", priority = "{priority}" }}]
        """
    )


def resolved(backend, source):
    request = EnvironmentRequest(source, source, [], datetime.date(2025, 5, 1), Recipe(python=RUNNING))
    found = next(resolve.environments(backend, request))
    assert not isinstance(found, BuildError), f"{found}\n{found.log}"
    return found


def origins(backend, environment, source):
    """Install the environment, and return the index that `rates` and `common` came from."""
    built = install.prepare(backend, environment, source, {})
    script = "import rates, common; print(rates.ORIGIN, common.ORIGIN)"
    with backend.start(built.platform, built.key, Limits()) as sandbox:
        return sandbox.run(f"{sandbox.env}/bin/python -c '{script}'", timeout=60).output.decode().split()


def test_versions_are_tried_from_the_lock_file_and_the_commits_time_to_todays(backend, public):
    for version, day in enumerate(["2025-01-01", "2025-02-01", "2025-04-30", "2025-05-20", "2025-06-02"]):
        publish(public, "dated", str(version), {}, day=day)
    source = tree(requirements_txt="dated", uv_lock="[[package]]\nname = 'dated'\nversion = '0'\n")
    request = EnvironmentRequest(source, source, [], datetime.date(2025, 5, 1), Recipe(python=RUNNING))
    assert [(found.pins[0], str(found.recipe.as_of)) for found in resolve.environments(backend, request)] == [
        ("dated==0", "2025-05-31"),
        ("dated==3", "2025-05-31"),
        ("dated==2", "2025-05-01"),
        ("dated==1", "2025-04-01"),
        ("dated==4", "None"),
    ]


def test_an_explicit_index_serves_only_the_packages_that_name_it(backend, public, own, tmp_path, monkeypatch):
    public.add("rates")
    source = uv_project(own.url)
    environment = records.loads(Environment, records.dumps(resolved(backend, source)).encode())
    monkeypatch.setenv("COMMITARENA_CACHE", str(tmp_path))  # Another machine, or an exported image's build.
    assert origins(backend, environment, source) == ["own", "public"]
    assert own.asked == {"rates"}
    assert "rates" not in public.asked


@pytest.mark.parametrize("is_also_public", [False, True])
def test_a_package_comes_from_its_index_when_only_another_requires_it(backend, public, own, is_also_public):
    public.add("top", requires=["rates"])
    if is_also_public:
        publish(public, "rates", "10", {}, day="2020-01-01")
    source = uv_project(own.url, ["top", "common"])
    assert origins(backend, resolved(backend, source), source) == ["own", "public"]
    assert own.asked == {"rates"}


def test_an_explicit_index_gets_the_credentials_of_its_name(backend, public, monkeypatch):
    monkeypatch.setenv("UV_INDEX_OWN_USERNAME", "team")
    monkeypatch.setenv("UV_INDEX_OWN_PASSWORD", IndexHandler.password)
    with Index("own", "rates", handler=IndexHandler) as guarded:
        source = uv_project(guarded.url)
        assert origins(backend, resolved(backend, source), source) == ["own", "public"]


@pytest.mark.parametrize(
    ("priority", "expected", "asked"),
    [("primary", ["own", "own"], {"rates", "common", "pytest"}), ("supplemental", ["own", "public"], {"rates"})],
)
def test_poetrys_priorities(backend, public, own, priority, expected, asked):
    source = poetry_project(own.url, priority)
    assert origins(backend, resolved(backend, source), source) == expected
    assert own.asked == asked


def test_the_index_of_a_requirements_file_is_asked_first(backend, public, own):
    public.add("rates")
    environment = resolved(backend, tree(requirements_txt=f"--extra-index-url {own.url}\nrates\n"))
    assert Indexes.of(environment.recipe) == Indexes([own.url])
    assert "rates" not in public.asked


def test_a_build_requirement_comes_from_the_index_that_it_names(backend, public, own):
    source = built_by_maker(public, own)
    built = install.prepare(backend, resolved(backend, source), source, {})
    assert built.generated["built_by"].data == b"own"
    assert own.asked == {"maker", "rates"}
    assert "maker" not in public.asked


def test_a_task_that_stored_an_explicit_index_as_a_plain_one(backend, public, own):
    stored = Environment(Indexes([f"own={own.url}"]).put_into(Recipe(python=RUNNING)), ["common==9", "rates==9"])
    assert origins(backend, stored, uv_project(own.url)) == ["own", "public"]
    assert own.asked == {"rates"}


def test_equal_pins_from_other_indexes_are_another_environment(backend, public, own, monkeypatch):
    public.add("rates")
    plain, source = Environment(Recipe(python=RUNNING), ["common==9", "rates==9"]), tree()
    assert origins(backend, plain, source) == ["public", "public"]
    indexed = dataclasses.replace(plain, recipe=Indexes([own.url]).put_into(Recipe(python=RUNNING)))
    assert origins(backend, indexed, source) == ["own", "own"]

    keys = set()
    for password in ("first", "second"):
        monkeypatch.setenv("UV_DEFAULT_INDEX", own.url.replace("//", f"//team:{password}@"))
        assert origins(backend, plain, source) == ["own", "own"]
        keys.add(install.dependencies(backend, plain, source)[0])
    assert len(keys) == 1


A, B = 'name = "a", url = "https://me:secret@a.test"', 'name = "b", url = "https://b.test"'
PYPI = 'name = "pypi", url = "https://pypi.org/simple"'


@pytest.mark.parametrize(
    ("text", "first", "supplemental", "packages"),
    [
        (f"tool.uv.index = [{{ {A}, default = true }}, {{ {B} }}]", "ba", "", {}),
        (f"tool.uv.index = [{{ {A}, explicit = true }}]", "", "", {}),
        (
            f"""tool.uv.index = [{{ {A}, explicit = true }}, {{ {B}, explicit = true }}]
            tool.uv.sources.X = [{{ index = "a", marker = "os_name == 'nt'" }}, {{ path = "x" }}]
            tool.uv.sources.y = [{{ index = "b", extra = "cpu" }}, {{ index = "a", extra = "gpu" }}]""",
            *("", "", {"x; os_name == 'nt'": "a", "y": "b"}),
        ),
        (f'tool.poetry.source = [{{ {A} }}, {{ {B}, priority = "default" }}]', "ba", "", {}),
        (f"tool.poetry.source = [{{ {A}, secondary = true }}, {{ {B}, default = true }}]", "b", "a", {}),
        (
            f"""tool.poetry.source = [{{ {A}, priority = "explicit" }}, {{ {B}, priority = "secondary" }}]
            tool.poetry.dependencies.x = {{ source = "A" }}
            tool.poetry.group.test.dependencies.y = [{{ platform = "linux", source = "b", version = "1" }}, "2"]""",
            *("", "b", {"x": "a", 'y; sys_platform == "linux"': "b"}),
        ),
        (
            f'tool.pdm.source = [{{ {A}, include_packages = ["x_*"], exclude_packages = ["*"] }}, {{ {B} }}]',
            *("b", "", {"x-*": "a"}),
        ),
        (
            f"""tool.pdm.source = [{{ {A} }}, {{ {PYPI} }}, {{ {B} }}]
            tool.pdm.resolution.respect-source-order = true""",
            *("a", "b", {}),
        ),
        (f'source = [{{ {PYPI} }}, {{ {A} }}, {{ {B} }}]\npackages.x = {{ index = "a" }}', "", "", {"x": "a"}),
        (f"source = [{{ {A} }}, {{ {B} }}]\npipenv.install_search_all_sources = true", "a", "b", {}),
        ("tool.uv = { index = [1, { url = 2 }], sources = { x = 3, y = [{ index = [] }] } }", "", "", {}),
    ],
)
def test_what_each_package_manager_declares(text, first, supplemental, packages):
    source = tree(Pipfile=text) if "source" in tomllib.loads(text) else tree(pyproject_toml=text)
    found = Indexes.of(project_indexes.declared_in(source, Recipe()))
    assert found.first == [f"{name}=https://{name}.test" for name in first]
    assert found.supplemental == [f"{name}=https://{name}.test" for name in supplemental]
    assert found.by_package == {key: f"{name}=https://{name}.test" for key, name in packages.items()}


def test_a_source_that_is_a_table_and_no_list_still_counts():
    source = tree(Pipfile=f'source = {{ {B} }}\npackages.x.index = "b"')
    expected = Indexes(["b=https://b.test"], by_package={"x": "b=https://b.test"})
    assert Indexes.of(project_indexes.declared_in(source, Recipe())) == expected


def test_a_workspaces_member_has_the_indexes_of_its_top():
    text = f'tool.uv = {{ index = [{{ {B}, explicit = true }}], workspace = {{}}, sources.x.index = "b" }}'
    files = {"pyproject.toml": File(text.encode()), "app/pyproject.toml": File(b'tool.uv.sources.y.index = "b"')}
    found = Indexes.of(project_indexes.declared_in(ProjectTree("", files, "app"), Recipe()))
    assert found.by_package == dict.fromkeys("yx", "b=https://b.test")
