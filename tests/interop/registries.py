"""A private npm registry and Python index on loopback, which serve the probe under any name."""

import base64
import hashlib
import io
import json
import os
import tarfile
import zipfile
from pathlib import Path

from harness import Reply

SERVERS = Path(__file__).parent / "servers"
TOKEN = "registry-token-5f3a"


def tar(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content.encode())
            archive.addfile(member, io.BytesIO(content.encode()))
    return packed.getvalue()


def wheel(name, version):
    stem = f"{name.replace('-', '_')}-{version}"
    files = {
        "probe.py": (SERVERS / "probe.py").read_text(),
        f"{stem}.dist-info/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{stem}.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{stem}.dist-info/entry_points.txt": f"[console_scripts]\n{name} = probe:main\n",
    }
    record = f"{stem}.dist-info/RECORD"
    files[record] = "".join(f"{file},,\n" for file in [*files, record])
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for file, content in files.items():
            archive.writestr(file, content)
    return f"{stem}-py3-none-any.whl", packed.getvalue()


def source_distribution(name, version):
    """Its build backend is in it, so building it needs nothing else."""
    file, built = wheel(name, version)
    backend = f"""
def build_wheel(folder, *_, **__):
    with open(folder + "/{file}", "wb") as out:
        out.write({built!r})
    return "{file}"
"""
    project = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    stem = f"{name.replace('-', '_')}-{version}"
    return f"{stem}.tar.gz", tar({f"{stem}/backend.py": backend, f"{stem}/pyproject.toml": project})


class Registries:
    """Points the user of `home` at `mock`, through npm's and pip's own files."""

    def __init__(self, home, mock):
        self.mock, self.npm, self.pypi = mock, {}, {}
        for name in os.environ:
            if name.lower().startswith(("npm_config_", "pip_", "uv_")):
                home.env[name] = None
        home.env |= {"npm_config_userconfig": None, "NPM_TOKEN": TOKEN}
        home.env["UV_PYTHON"] = "/usr/bin/python3"
        host = mock.url.removeprefix("http:")
        (home.user / ".npmrc").write_text(
            f"registry={mock.url}/npm/\n{host}/npm/:_authToken=${{NPM_TOKEN}}\nfetch-retries=0\n"
        )
        self.pip_conf = home.user / ".config/pip/pip.conf"
        self.pip_conf.parent.mkdir(parents=True)
        self.pip_conf.write_text(f"[global]\nindex-url = {mock.url}/simple\n")

    def publish_npm(self, name, version="1.0.0", **fields):
        """Returns the path of its archive on the mock."""
        manifest = {"name": name, "version": version, "bin": {"probe": "probe.mjs"}, **fields}
        probe = (SERVERS / "probe.mjs").read_text()
        archive = tar({"package/package.json": json.dumps(manifest), "package/probe.mjs": probe})
        path = f"/npm/{name}/-/{version}.tgz"
        digest = base64.b64encode(hashlib.sha512(archive).digest()).decode()
        dist = {"tarball": self.mock.route(path, archive), "integrity": f"sha512-{digest}"}
        versions = self.npm.setdefault(name, {})
        versions[version] = {**manifest, "dist": dist}
        listing = {"name": name, "dist-tags": {"latest": version}, "versions": versions}

        def answer(request):
            is_known = request.headers["Authorization"] == f"Bearer {TOKEN}"
            return listing if is_known else Reply("who are you?", 401)

        for slash in ("%2f", "%2F"):
            self.mock.route(f"/npm/{name.replace('/', slash)}", answer)
        return path

    def publish_pypi(self, name, version="1.0", build=wheel):
        file, content = build(name, version)
        url = f"{self.mock.route(f'/files/{file}', content)}#sha256={hashlib.sha256(content).hexdigest()}"
        self.pypi[name] = self.pypi.get(name, "") + f'<a href="{url}">{file}</a>'
        page = Reply(self.pypi[name], headers={"content-type": "text/html"})
        self.mock.route(f"/simple/{name}/", page)


def shown(home, plugin):
    """The arguments and variables that a probe has."""
    return json.loads(home.run("call", f"{plugin}_show").stdout)
