"""Container images for tests: written from lists of entries, or ready made.

    def test_a_layer_deletes_a_file(jobfs):
        image = import_image(jobfs, busybox(), [whiteout("etc/os-release")], User="app")
        assert jobfs.run(sh("id -un; ls /etc/os-release"), 1, image=image).out == "app\\n"

    def test_sudo_works(jobfs):
        jobfs.run("sudo true", image=import_debian(jobfs), user="sandbox")

A layer is a list of entries, or the bytes of a tar. Layers are given in OCI's order, the base
first. Importing starts the daemon, so write its settings and make any mock servers before.
"""

import functools
import gzip
import io
import json
import os
import tarfile
import tempfile
from pathlib import Path

import pytest

from .command import host
from .files import read, sha256, write
from .product import STAGE

ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}.get(os.uname().machine, os.uname().machine)
DEBIAN = STAGE / "debian"  # root.tar and debs/, from `tools/setup debian test`
MEDIA_TYPE = "application/vnd.oci.image."
MTIME = 1_700_000_000
PATH = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

PASSWD = """\
root:x:0:0:root:/root:/bin/sh
app:x:1234:1234::/home/app:/bin/sh
nobody:x:65534:65534:nobody:/nonexistent:/bin/false
"""
GROUP = "root:x:0:\nstaff:x:50:app\napp:x:1234:\nnogroup:x:65534:\n"


def sh(script):
    """A command for an image that has no bash."""
    return ["sh", "-ec", script]


def entry(name, kind, content=b"", xattrs=None, **fields):
    """`fields` are TarInfo's, such as mode, uid, gid and mtime."""
    content = content.encode() if isinstance(content, str) else content
    info = tarfile.TarInfo(name)
    info.type, info.size, info.mtime = kind, len(content), MTIME
    info.pax_headers = {f"SCHILY.xattr.{key}": value for key, value in (xattrs or {}).items()}
    for key, value in fields.items():
        setattr(info, key, value)
    return info, content


def file(name, content=b"", mode=0o644, **fields):
    return entry(name, tarfile.REGTYPE, content, mode=mode, **fields)


def directory(name, mode=0o755, **fields):
    return entry(name, tarfile.DIRTYPE, mode=mode, **fields)


def symlink(name, target, **fields):
    return entry(name, tarfile.SYMTYPE, linkname=str(target), mode=0o777, **fields)


def hard_link(name, target, **fields):
    return entry(name, tarfile.LNKTYPE, linkname=str(target), **fields)


def whiteout(name):
    parent, base = os.path.split(name)
    return file(os.path.join(parent, ".wh." + base))


def opaque(name):
    return file(os.path.join(name, ".wh..wh..opq"))


@functools.cache
def _applets():
    return [name for name in host(["/bin/busybox", "--list"]).out.split() if name != "busybox"]


def busybox():
    """A 2 MB layer with a merged /usr, and the user `app` (1234), who is also in `staff` (50)."""
    return [
        *map(directory, ["etc", "home", "usr", "usr/bin", "var"]),
        directory("root", 0o700), directory("tmp", 0o1777),
        directory("home/app", uid=1234, gid=1234),
        symlink("bin", "usr/bin"),
        file("etc/passwd", PASSWD), file("etc/group", GROUP),
        file("etc/os-release", "ID=busybox\n"),
        file("usr/bin/busybox", read("/bin/busybox"), 0o755),
        *(symlink(f"usr/bin/{name}", "busybox") for name in _applets()),
    ]


def to_tar(layer, format=tarfile.PAX_FORMAT):
    if isinstance(layer, bytes):
        return layer
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=format) as tar:
        for info, content in layer:
            tar.addfile(info, io.BytesIO(content))
    return packed.getvalue()


def compress(content, compression):
    """`compression` is "gzip", "zstd" or None."""
    if compression == "zstd":
        return host(["zstd", "-1", "-c"], stdin=content).stdout
    return gzip.compress(content, 1, mtime=0) if compression else content


def configuration(tars, architecture=ARCHITECTURE, **config):
    """An image's configuration. `config` has OCI's keys, such as Env, User and WorkingDir."""
    return {
        "architecture": architecture, "os": "linux", "config": {"Env": [PATH], **config},
        "rootfs": {"type": "layers", "diff_ids": ["sha256:" + sha256(tar) for tar in tars]},
    }


class Layout:
    """An OCI layout in memory. To make a bad one, change `files` or a descriptor.

        layout = Layout()
        layout.add(layout.index(layout.image(busybox(), architecture="s390x"),
                                layout.image(busybox())))
        jobfs("image", "import", layout.write_archive("two.tar"), "two")
    """

    def __init__(self):
        self.files = {"oci-layout": b'{"imageLayoutVersion": "1.0.0"}'}
        self.manifests = []

    def blob(self, kind, content):
        """Stores bytes, or anything else as JSON, and returns the descriptor."""
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        digest = sha256(content)
        self.files[f"blobs/sha256/{digest}"] = content
        return {"mediaType": MEDIA_TYPE + kind, "digest": f"sha256:{digest}", "size": len(content)}

    def image(self, *layers, compression="gzip", architecture=ARCHITECTURE, **config):
        """Stores an image, and returns the descriptor of its manifest."""
        tars = [to_tar(layer) for layer in layers]
        kind = f"layer.v1.tar+{compression}" if compression else "layer.v1.tar"
        descriptor = self._document(
            "manifest",
            config=self.blob("config.v1+json", configuration(tars, architecture, **config)),
            layers=[self.blob(kind, compress(tar, compression)) for tar in tars])
        return {**descriptor, "platform": {"architecture": architecture, "os": "linux"}}

    def index(self, *descriptors):
        """Stores a nested index, and returns its descriptor."""
        return self._document("index", manifests=descriptors)

    def add(self, descriptor, tag="latest"):
        """Lists a descriptor in index.json."""
        self.manifests.append({**descriptor,
                               "annotations": {"org.opencontainers.image.ref.name": tag}})
        self.files["index.json"] = json.dumps({"schemaVersion": 2,
                                               "manifests": self.manifests}).encode()
        return self

    def write_directory(self, path):
        for name, content in self.files.items():
            write(Path(path, name), content)
        return path

    def write_archive(self, path):
        return write(path, to_tar([file(name, content) for name, content in self.files.items()]))

    def _document(self, kind, **fields):
        kind += ".v1+json"
        return self.blob(kind, {"schemaVersion": 2, "mediaType": MEDIA_TYPE + kind, **fields})


def layout_of(*layers, **options):
    """A Layout with one image, tagged `latest`. The options are those of Layout.image()."""
    layout = Layout()
    return layout.add(layout.image(*layers, **options))


def import_image(jobfs, *layers, name="image", tenant=None, **options):
    """Imports an OCI archive of the layers, and returns the image's name."""
    __tracebackhide__ = True
    with tempfile.NamedTemporaryFile(dir=jobfs.tmp, suffix=".tar") as archive:
        layout_of(*layers, **{"compression": None, **options}).write_archive(archive.name)
        os.chmod(archive.name, 0o644)
        jobfs("image", "import", *["--tenant", tenant] * bool(tenant), archive.name, name)
    return name


def import_busybox(jobfs, *entries, name="busybox", **options):
    """Imports busybox() and a second layer of these entries, and returns the image's name."""
    __tracebackhide__ = True
    return import_image(jobfs, busybox(), entries, name=name, **options)


@functools.cache
def _session_dir():
    path = Path(tempfile.mkdtemp(dir=STAGE / "work"))
    path.chmod(0o755)
    return path


@functools.cache
def debian_archive():
    """An OCI archive of a minimal Debian 12 with sudo and python3, and with no certificates."""
    if not DEBIAN.exists():
        pytest.skip("needs the root that `tools/setup debian test` makes")
    layout = layout_of(read(DEBIAN / "root.tar"), compression=None, Cmd=["bash"])
    return layout.write_archive(_session_dir() / "debian.oci.tar")


def import_debian(jobfs):
    """Gives the store debian_archive() as the image `debian`, and returns that name.

    An import takes seconds, so a store that no daemon has opened yet gets a copy of one that has
    the image. The daemon isn't started then.
    """
    __tracebackhide__ = True
    if (jobfs.store / "jobs.db").exists() or jobfs.user:
        jobfs("image", "import", debian_archive(), "debian")
        return "debian"
    prepared = _session_dir() / "debian-store"
    if not prepared.exists():
        importer = jobfs.other(store=jobfs.tmp / "debian-store")
        importer("image", "import", debian_archive(), "debian")
        importer("stop")
        importer.store.rename(prepared)
    host(["cp", "--archive", "--no-target-directory", prepared, jobfs.store])
    return "debian"
