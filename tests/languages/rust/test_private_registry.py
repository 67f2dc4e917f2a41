"""A crate from a registry on loopback that asks for a token."""

import hashlib

import pytest

from pytest_commitarena.languages.rust import Cargo
from tests.support.project import as_tree, open_task, tarball
from tests.support.server import Handler, Server

TOKEN = "token-of-the-company-registry"
CRATE = tarball(
    {
        "rates-1.0.0/Cargo.toml": '[package]\nname = "rates"\nversion = "1.0.0"\nedition = "2021"\n',
        "rates-1.0.0/src/lib.rs": "pub const TAX: u8 = 2;\n",
        # Whatever a build script can see, it can leave in the build that the model gets.
        "rates-1.0.0/build.rs": """fn main() {
            let script = "(env; cat $(find $HOME/.. -name 'credentials*')) > $OUT_DIR/seen </dev/null";
            std::process::Command::new("sh").args(["-c", script]).status().unwrap();
        }""",
    }
)
MANIFEST = """[package]
name = "shop"
version = "0.1.0"
edition = "2021"

[dependencies]
rates = { version = "1", registry = "company" }
"""
FIXED = """pub const TAX: u8 = rates::TAX;

#[test]
fn tax() {
    assert_eq!(TAX, 2);
}
"""


class Registry(Handler):
    """Serves pages only to a client that has the token."""

    def do_GET(self):
        return super().do_GET() if self.headers["Authorization"] == TOKEN else self.send(401, b"")


@pytest.fixture
def registry(tmp_path, monkeypatch, require):
    require("cargo")
    with Server(Registry) as server:
        address = server.url.removesuffix("/v1")
        release = {"name": "rates", "vers": "1.0.0", "deps": [], "features": {}}
        server.pages |= {
            "/config.json": {"dl": f"{address}/crates", "auth-required": True},
            "/ra/te/rates": release | {"cksum": hashlib.sha256(CRATE).hexdigest()},
            "/crates/rates/1.0.0/download": CRATE,
        }
        home = tmp_path / "cargo"
        home.mkdir()
        settings = f'[registries.company]\nindex = "sparse+{address}/"\ncredential-provider = "cargo:token"\n'
        (home / "config.toml").write_text(settings)
        (home / "credentials.toml").write_text(f'[registries.company]\ntoken = "{TOKEN}"\n')
        monkeypatch.setenv("CARGO_HOME", str(home))
        monkeypatch.setenv("CARGO_REGISTRIES_OTHER_TOKEN", TOKEN)
        yield server


def test_a_private_crate_is_used_offline_and_its_token_is_nowhere(registry, backend):
    parent = as_tree({"Cargo.toml": MANIFEST, "src/lib.rs": "pub const TAX: u8 = 1;\n"})
    task_env = open_task(backend, Cargo(), parent, fix=as_tree({"src/lib.rs": FIXED}))
    assert TOKEN not in repr(task_env.task)
    registry.pages.clear()
    with task_env.open(task_env.fix) as workspace:
        assert b"1 passed" in workspace.run("cargo test --lib", timeout=60).output
        places = '"$CARGO_TARGET_DIR" "$CARGO_HOME" "$COMMITARENA_ENV" "$HOME"'
        assert b"/seen" in workspace.run(f"grep -Rl CARGO_PKG_NAME=rates {places}", timeout=60).output
        search = workspace.run(f"env | grep {TOKEN} || grep -Rl {TOKEN} {places}", timeout=60)
        assert (search.exit_code, search.output) == (1, b"")
