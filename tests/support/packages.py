"""A real package index on loopback, with wheels that are made here."""

import base64
import io
import tarfile
import zipfile

from tests.support.server import Handler


def wheel(name, version, files, requires=()):
    info = f"{name}-{version}.dist-info"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    content = files | {
        f"{info}/METADATA": metadata + "".join(f"Requires-Dist: {one}\n" for one in requires),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    content[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*content, f"{info}/RECORD"])
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, text in content.items():
            archive.writestr(path, text)
    return buffer.getvalue()


def publish(server, name, version, files, day=None, requires=()):
    """Without `day` the index gives no upload date, as many private ones do not."""
    file = f"{name}-{version}-py3-none-any.whl"
    server.pages[f"/files/{file}"] = wheel(name, version, files, requires)
    listing = server.pages.setdefault(
        f"/simple/{name.replace('_', '-')}/", {"meta": {"api-version": "1.1"}, "name": name, "files": []}
    )
    listing["files"].append(
        {"filename": file, "url": f"/files/{file}", "hashes": {}} | ({"upload-time": f"{day}T00:00:00Z"} if day else {})
    )


def publish_unbuildable(server, name, error):
    """Publish version 1.0 as source whose build prints `error` and fails. Its metadata is known without a build."""
    files = {
        "PKG-INFO": f"Metadata-Version: 2.2\nName: {name}\nVersion: 1.0\n",
        "pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n',
        "backend.py": f"def build_wheel(*arguments, **options):\n    raise SystemExit({error!r})\n",
    }
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for path, text in files.items():
            member = tarfile.TarInfo(f"{name}-1.0/{path}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    file = f"{name}-1.0.tar.gz"
    server.pages[f"/files/{file}"] = buffer.getvalue()
    entry = {"filename": file, "url": f"/files/{file}", "hashes": {}, "upload-time": "2025-01-01T00:00:00Z"}
    server.pages[f"/simple/{name.replace('_', '-')}/"] = {
        "meta": {"api-version": "1.1"},
        "name": name,
        "files": [entry],
    }


class IndexHandler(Handler):
    password = "index-password-4711"

    def do_GET(self):
        if self.headers["Authorization"] != "Basic " + base64.b64encode(f"team:{self.password}".encode()).decode():
            return self.send(401, b"", {"WWW-Authenticate": "Basic"})
        page = self.server.pages.get(self.path)
        return self.send(
            404 if page is None else 200, page or b"", {"Content-Type": "application/vnd.pypi.simple.v1+json"}
        )

    def do_HEAD(self):
        self.send(405, b"")
