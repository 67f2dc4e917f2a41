"""Servers and libraries that the sandbox lacks come from conda-forge itself."""

import pytest

from pytest_commitarena.environments import platforms, services
from pytest_commitarena.environments.services import servers
from pytest_commitarena.sandbox.base import Limits
from pytest_commitarena.tasks.recipe import Recipe

PING_MONGODB = "exec 3<>/dev/tcp/127.0.0.1/27018 && echo 1"


@pytest.mark.parametrize(
    ("name", "entry", "command"),
    [
        ("docker", "postgresql://clerk@localhost:5433/shop", "psql -Atc 'select 1'"),
        ("docker", "redis", "redis-cli incr n"),
        (
            "bubblewrap",
            "mysql://clerk:it%27s@localhost/a-shop",
            """mysql -uclerk -p"it's" a-shop -Nse 'select 1' 2>&-""",
        ),
        ("bubblewrap", "mongodb://localhost:27018", PING_MONGODB),
    ],
)
def test_a_server_answers_on_the_sandboxs_loopback(get_backend, name, entry, command):
    backend = get_backend(name)
    platform = servers.with_servers(backend, platforms.platform_for(backend, Recipe()), [entry, "true"])
    with backend.start(platform, None, Limits()) as sandbox:
        services.start(sandbox, [entry], sandbox.root)
        assert sandbox.run(command, timeout=60).output == b"1\n"


def test_a_library_that_the_machine_lacks_can_be_compiled_against_and_loaded(get_backend, monkeypatch):
    backend = get_backend("bubblewrap")
    monkeypatch.setattr(platforms.local, "is_installed", lambda name: False)
    assert platforms.obtainable(backend, ["libsodium-dev", "no-such-package"]) == ["libsodium-dev"]
    platform = platforms.platform_for(backend, Recipe(system_packages=["libsodium-dev"]))
    code = b"#include <sodium.h>\nint main() { return sodium_init(); }"
    with backend.start(platform, None, Limits()) as sandbox:
        done = sandbox.run("cc -x c - -lsodium && ./a.out && ldd a.out", timeout=60, stdin=code)
        assert (done.exit_code, list(sandbox.kits)) == (0, [])
        assert f"{platform.libraries}/lib/libsodium".encode() in done.output
