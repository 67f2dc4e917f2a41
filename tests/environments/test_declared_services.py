import pytest

from pytest_commitarena.environments import services
from pytest_commitarena.environments.base import ProjectTree
from pytest_commitarena.environments.services import declared, migrations, symptoms
from pytest_commitarena.languages.conventions import BUILT_IN
from pytest_commitarena.util.trees import REGULAR, File

GITHUB = """
env: {NAME: shop}
jobs:
  test:
    env:
      TOKEN: ${{ secrets.TOKEN }}
      PATH: /opt
    services:
      db:
        image: postgis/postgis:${{ matrix.version }}
        env: {POSTGRES_USER: clerk, POSTGRES_DB: "${{ env.NAME }}"}
        ports: ["5433:5432"]
    steps:
      - env: {MODE: 3.10}
"""
GITLAB = """
variables: {POSTGRES_DB: shop}
.base: &base
  services: [redis:7, {name: "postgres:16", alias: db}]
test:
  <<: *base
"""
COMPOSE = """
services:
  db:
    image: postgres:17
    environment: ["POSTGRES_USER=${OWNER?not set}", "POSTGRES_DB=${DB:-shop}"]
  mail: {image: axllent/mailpit, ports: ["127.0.0.1:1025:1025/tcp"]}
"""


def project(files, root=""):
    return ProjectTree(
        "", {path: File(text.encode(), REGULAR) for path, text in files.items()}, root, conventions=BUILT_IN
    )


def summary(files):
    return [(one.title, one.ports, one.user, one.database) for one in declared.read(project(files)).services]


@pytest.mark.parametrize("spoil", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_a_workflow_gives_its_services_and_its_plain_variables(spoil):
    files = {".github/workflows/ci.yml": spoil(GITHUB)}
    assert summary(files) == [("PostgreSQL", (5433,), "clerk", "shop")]
    assert declared.read(project(files)).variables == {"NAME": "shop", "MODE": "3.10"}


def test_gitlab_services_have_their_host_names():
    found = declared.read(project({".gitlab-ci.yml": GITLAB})).services
    assert {(one.title, one.hosts, one.database) for one in found} == {
        ("Redis", ("redis",), ""),
        ("PostgreSQL", ("postgres", "db"), "shop"),
    }


def test_compose_is_expanded_from_the_projects_files_and_never_from_this_machine(monkeypatch):
    monkeypatch.setenv("DB", "private")
    files = {"compose.yml": COMPOSE, ".env": "export OWNER='clerk'\nCOPY=${DB}\n"}
    files["compose.override.yml"] = "services: {db: {ports: [{published: 5440, target: 5432}]}}"
    assert summary(files) == [("PostgreSQL", (5440,), "clerk", "shop"), ("mailpit", (1025,), "", "")]
    assert declared.read(project(files)).variables == {"OWNER": "clerk"}


@pytest.mark.parametrize(
    "text",
    [
        "services: [",
        "services: &a [*a]",
        "services: " + "[" * 600,  # Deeper than Python can recurse.
        "services: !!python/object/apply:os.getcwd []",
        "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(40)) + "services: *a40",
        COMPOSE + "#" * declared.MAX_FILE_BYTES,
    ],
    ids=["malformed", "endless", "deep", "tagged", "aliases", "huge"],
)
def test_unusable_yaml_is_skipped(text):
    assert summary({"compose.yml": text, ".gitlab-ci.yml": text}) == []


def test_variables_cannot_grow_without_end():
    text = "A0=x\n" + "".join(f"A{n + 1}=$A{n}$A{n}\n" for n in range(60))
    assert max(map(len, declared.read(project({".env": text})).variables.values())) <= declared.MAX_VALUE_CHARS


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        ('connection to server at "localhost" (::1), port 5432 failed: Connection refused', "PostgreSQL on port 5432"),
        ("psycopg.OperationalError: connection failed: Connection refused", "PostgreSQL on port 5432"),
        ("Error 111 connecting to localhost:6379. Connection refused.", "Redis on port 6379"),
        ("[Errno 111] Connect call failed ('127.0.0.1', 3306)", "MySQL on port 3306"),
        ("localhost:27017: [Errno 111] Connection refused", "MongoDB on port 27017"),
        ("connect ECONNREFUSED 127.0.0.1:1025", "mailpit on port 1025, as in compose.yml"),
        ("psycopg/cursor.py: HTTPSConnectionPool(host='a.invalid', port=443): Connection refused", "None"),
        ("no result after 20 s\npymongo/topology.py", "None"),
        ("client.py:5432: ConnectionRefusedError", "None"),
        ('psycopg: connection to server at "::1", port 5432 failed: FATAL: role "x" does not exist', "None"),
    ],
)
def test_a_refused_port_names_its_service(error, expected):
    named = declared.read(project({"compose.yml": COMPOSE})).services[1:]
    assert str(symptoms.unreachable(error, named)) == expected


def test_a_host_that_go_cannot_look_up_names_its_declared_service():
    named = declared.read(project({"compose.yml": "services: {db: {image: mysql}}"})).services
    assert symptoms.unreachable("MySQL: dial tcp: lookup db on 192.0.2.1:53: network is unreachable", named).kind


@pytest.mark.parametrize("entry", ["redis", "redis://localhost:6380", "postgresql://a%20b@localhost:5433/shop"])
def test_a_service_is_written_as_it_is_read(entry):
    assert str(services.parse(entry)) == entry


@pytest.mark.parametrize("entry", ["kafka", "redis-server --daemonize yes", "postgresql://db.example/shop"])
def test_anything_else_is_a_command(entry):
    assert services.script(entry) == entry


def test_the_migrations_are_found_in_the_project():
    paths = ["api/alembic.ini", "api/my site/manage.py", "api/example/manage.py", "api/scripts/prestart.sh"]
    assert migrations.commands(project(dict.fromkeys(paths, ""), "api")) == [
        "alembic upgrade head",
        "cd './my site' && python manage.py migrate --noinput",
        "bash scripts/prestart.sh",
    ]
