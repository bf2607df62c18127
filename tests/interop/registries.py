"""An npm registry and a Python index that serve, on loopback, the packages that `install` has downloaded."""

import io
import json
import re
import tarfile
from contextlib import contextmanager
from urllib.parse import unquote

from confined import web
from conftest import HERE


@contextmanager
def npm():
    folders = [HERE / path for path in json.loads((HERE / "package-lock.json").read_text())["packages"] if path]
    manifests = [json.loads((it / "package.json").read_text()) if it.exists() else {} for it in folders]

    def answer(path):
        if path.endswith(".tgz"):
            packed = io.BytesIO()
            with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1) as archive:
                folder = folders[int(path.strip("/.tgz"))]
                archive.add(folder, "package", filter=lambda it: None if "node_modules" in it.name else it)
            return packed.getvalue()
        name = unquote(path[1:])
        versions = {
            manifest["version"]: manifest | {"dist": {"tarball": f"http://{server.address}/{index}.tgz"}}
            for index, manifest in enumerate(manifests)
            if manifest.get("name") == name
        }
        return json.dumps({"name": name, "versions": versions}).encode() if versions else None

    with web(answer) as server:
        yield server


def pypi():
    wheels = {wheel.name: wheel for wheel in (HERE / ".wheels").iterdir()}

    def answer(path):
        name = path.strip("/")
        if name in wheels:
            return wheels[name].read_bytes()
        found = [wheel for wheel in wheels if re.sub("[_.]", "-", wheel.split("-")[0].lower()) == name]
        return "".join(f'<a href="/{wheel}">{wheel}</a>' for wheel in found).encode()

    return web(answer)
