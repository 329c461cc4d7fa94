"""A `respond` function for an apt repository, and packages to put in it."""

import os
import tempfile
from pathlib import Path
from urllib.parse import unquote

from ..command import host
from ..files import read, sha256, write
from .registries import NOT_FOUND


def build_package(name, files, postinst=""):
    """Returns the path of a new .deb in the working directory. `files` maps paths to scripts."""
    with tempfile.TemporaryDirectory(dir=".") as top:
        os.chmod(top, 0o755)
        write(f"{top}/DEBIAN/control",
              f"Package: {name}\nVersion: 1.0\nArchitecture: all\n"
              "Maintainer: Test <test@example.test>\nDescription: a test\n")
        for path, script in {**files, "DEBIAN/postinst": postinst}.items():
            write(f"{top}/{path}", f"#!/bin/sh -e\n{script}\n", 0o755)
        host(["dpkg-deb", "--root-owner-group", "-Zgzip", "--build", top, f"{name}.deb"])
    return Path(f"{name}.deb").resolve()


def sources_list(server):
    """The repository is unsigned."""
    return f"deb [trusted=yes] {server.url}/debian bookworm main"


def apt_repository(*packages):
    """Has these .deb files in bookworm's main."""
    files, index = {}, ""
    for package in packages:
        path, content = f"pool/{package.name}", read(package)
        files[path] = content
        index += host(["dpkg-deb", "--field", package]).out
        index += f"Filename: {path}\nSize: {len(content)}\nSHA256: {sha256(content)}\n\n"
    architecture = host(["dpkg", "--print-architecture"]).out.strip()
    index_path, index = f"main/binary-{architecture}/Packages", index.encode()
    files[f"dists/bookworm/{index_path}"] = index
    files["dists/bookworm/Release"] = (
        f"Codename: bookworm\nDate: Sat, 10 Jun 2023 00:00:00 UTC\nComponents: main\n"
        f"Architectures: {architecture}\nSHA256:\n {sha256(index)} {len(index)} {index_path}\n")
    return lambda request: files.get(unquote(request.path).removeprefix("/debian/"), NOT_FOUND)
