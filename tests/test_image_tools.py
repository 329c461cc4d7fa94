"""Images that umoci, buildah and skopeo wrote, and exports that umoci and podman read."""

import os
import shutil
import tarfile

import pytest

from harness import host, noise, write
from harness.images import (
    Layout, busybox, directory, entry, file, hard_link, import_image, layout_of, opaque, sh,
    symlink, to_tar, whiteout)

IS_ROOT = os.getuid() == 0

# Describes ./t. Rootless, neither a job nor umoci has more than one owner.
LISTING = f"""
    stat='busybox stat -c'; owner='{"%u:%g" * IS_ROOT}'
    busybox find t -type d | busybox sort | while read -r it; do $stat "%n %A $owner" "$it"; done
    busybox find t ! -type d | busybox sort | while read -r it; do
        $stat "%N %A %h %s %Y $owner" "$it"
        [ -L "$it" ] || [ ! -f "$it" ] || busybox sha256sum "$it"
    done"""

LAYERS = [
    [*busybox(),
     *map(directory, ["t", "t/real", "t/opaque", "t/opaque/sub", "t/gone", "t/was_dir"]),
     directory("t/shared", 0o3775, gid=50), directory("t/mode", 0o700),
     file("t/setuid", "s", 0o4755, uid=1234, gid=50), file("t/large", noise(700_000)),
     file("t/first", "linked"), hard_link("t/second", "t/first"), hard_link("t/third", "t/first"),
     symlink("t/relative", "real"), symlink("t/absolute", "/t/real"),
     symlink("t/climbing", "../../../t/real"), symlink("t/was_link", "real"),
     entry("t/fifo", tarfile.FIFOTYPE, mode=0o640),
     *(file(f"t/{name}", name) for name in [
         "opaque/old", "opaque/sub/old", "gone/old", "was_dir/old", "was_file", "mode/stays",
         "real/old", "again", "with space"])],
    [file("t/opaque/early"), directory("t/opaque/sub"), opaque("t/opaque"), file("t/opaque/late"),
     whiteout("t/gone"), whiteout("t/never"), whiteout("t/relative/old"), whiteout("t/third"),
     file("t/was_dir", "file"), directory("t/was_file"), directory("t/was_link"),
     directory("t/mode", 0o751, uid=7), file("t/again", "new"), whiteout("t/again"),
     file("t/relative/a"), file("t/absolute/b"), file("t/climbing/c"),
     hard_link("t/across", "t/setuid"), hard_link("t/through", "t/absolute/b")],
    [file("t/first", "replaced"), directory("t/gone"), file("t/gone/new")],
]


@pytest.fixture(autouse=True)
def tools():
    for program in "umoci", "buildah", "skopeo", "podman":
        if not shutil.which(program):
            pytest.skip(f"needs {program}")


def in_directory(root):
    return host(["busybox", "sh", "-ec", LISTING], cwd=root).out.splitlines()


def in_job(jobfs, image):
    return jobfs.run(sh("cd /;" + LISTING), image=image).out.splitlines()


def umoci_unpack(image, bundle):
    host(["umoci", "unpack", *["--rootless"] * (not IS_ROOT), "--image", image, bundle])
    return f"{bundle}/rootfs"


def with_own_storage(program, tmp):
    return [program, "--root", tmp / "containers", "--runroot", tmp / "run",
            "--storage-driver", "vfs"]


def test_a_job_sees_the_tree_that_umoci_unpacks_and_so_does_an_export(jobfs):
    layout_of(*LAYERS).write_directory("layout")
    expected = in_directory(umoci_unpack("layout:latest", "bundle"))
    assert len(expected) > 40
    jobfs("image", "import", "layout", "it")
    assert in_job(jobfs, "it") == expected
    jobfs("image", "export", "it", "it.tar")
    host("mkdir exported; tar -C exported -xf it.tar")
    assert in_directory(umoci_unpack("exported:it", "again")) == expected


def test_an_image_that_umoci_wrote(jobfs):
    layout_of(LAYERS[0]).write_directory("layout")
    root = umoci_unpack("layout:latest", "bundle")
    host("rm -r gone first; echo more >> second; chmod 2711 setuid; mv real moved",
         cwd=f"{root}/t")
    write("inserted/file", "odd size")
    rootless = "" if IS_ROOT else "--rootless"
    host(f"""umoci repack --image layout:new bundle
             umoci insert {rootless} --image layout:new --opaque inserted /t/opaque
             umoci insert {rootless} --image layout:new --whiteout /t/large
             umoci config --image layout:new --config.env FROM=umoci""")
    jobfs("image", "import", "--ref", "new", "layout", "it")
    assert in_job(jobfs, "it") == in_directory(umoci_unpack("layout:new", "again"))
    assert jobfs.run(sh("echo $FROM"), image="it").out == "umoci\n"


@pytest.mark.root_only
def test_images_that_buildah_and_skopeo_wrote(jobfs, tmp):
    buildah = with_own_storage("buildah", tmp)
    host([*buildah, "from", "--name", "base", "scratch"])
    host([*buildah, "add", "base", write("base.tar", to_tar(LAYERS[0])), "/"])
    host([*buildah, "commit", "--rm", "base", "base"])
    host([*buildah, "from", "--name", "top", "--pull-never", "base"])
    root = host([*buildah, "mount", "top"]).out.strip()
    host("rm -r gone third opaque; mkdir opaque; echo new > opaque/new; chown 9:9 again",
         cwd=f"{root}/t")
    host([*buildah, "commit", "--rm", "top", "top"])
    host([*buildah, "push", "top", "oci:layout:top"])
    host([*buildah, "push", "--compression-format", "zstd", "top", "oci-archive:zstd.tar"])
    host([*buildah, "push", "top", "docker-archive:docker.tar:top:1"])
    host("skopeo copy --format v2s2 oci:layout:top dir:plain")
    expected = in_directory(umoci_unpack("layout:top", "bundle"))
    for source in "layout", "zstd.tar", "docker.tar", "plain":
        jobfs("image", "import", source, "it")
        assert in_job(jobfs, "it") == expected, source


def test_all_platforms_of_an_image_as_skopeo_copies_them(jobfs):
    layout = Layout()
    layout.add(layout.index(layout.image([file("other")], architecture="mips"),
                            layout.image(busybox(), [file("which", "ours")])))
    layout.write_directory("layout")
    for transport, source in ("dir", "plain"), ("oci-archive", "oci.tar"):
        host(f"skopeo copy --all oci:layout {transport}:{source}")
        jobfs("image", "import", source, "it")
        assert jobfs.run(sh("cat /which"), image="it").out == "ours"


@pytest.fixture
def podman(jobfs, tmp):
    """A podman that has loaded the export of LAYERS as `localhost/tools`."""
    import_image(jobfs, *LAYERS, name="tools", Cmd=sh("echo $FROM; id -un"), User="app",
                 Env=["FROM=jobfs", "PATH=/bin"])
    jobfs("image", "export", "tools", "tools.tar")
    podman = [*with_own_storage("podman", tmp), "--tmpdir", tmp / "libpod",
              "--events-backend", "none", "--cgroup-manager", "cgroupfs"]
    assert "localhost/tools:latest" in host([*podman, "load", "-i", "tools.tar"]).out
    return podman


@pytest.mark.root_only
def test_podman_unpacks_an_export_to_the_tree_that_a_job_sees(jobfs, podman):
    root = host([*podman, "image", "mount", "localhost/tools"]).out.strip()
    job = jobfs.run(sh("cd /;" + LISTING), image="tools", user="root")
    assert in_directory(root) == job.out.splitlines()
    as_docker = host("skopeo inspect --config docker-archive:tools.tar:tools:latest").json
    assert as_docker["config"]["User"] == "app"


@pytest.mark.root_only
def test_podman_loads_an_export_whatever_its_name(jobfs, podman):
    kept = ["a__b/c--d:V_1.", "Registry.example:5000/a:1"]
    for name in [*kept, "Tools", "Team/a", "a_", "a..b", "a:b:c", "a@b", "a:" + "t" * 129,
                 "n" * 255]:
        import_image(jobfs, [file("name", name)], name=name)
        jobfs("image", "export", name, "named.tar")
        loaded = host([*podman, "load", "-i", "named.tar"]).out
        assert name in loaded or name not in kept
        [listed] = host("tar -xOf named.tar manifest.json").json
        assert listed["RepoTags"] == [name] * (name in kept)
        os.remove("named.tar")


@pytest.mark.kernel
@pytest.mark.root_only
@pytest.mark.skipif(not os.path.exists("/sys/fs/cgroup/cgroup.controllers"),
                    reason="crun needs cgroup v2 alone, as tests/vm has it")
def test_an_export_runs_under_podman(podman):
    ran = host([*podman, "run", "--rm", "--pull", "never", "--network", "none",
                "--cgroups", "disabled", "localhost/tools"])
    assert ran.out == "jobfs\napp\n"
