"""`jobfs image` and `jobfs commit` as commands: their output, their refusals, and pulling."""

import os
import pty
import re
import signal
import socket

import pytest

from harness import MIB, Process, host, machine, noise, read, wait_until, write
from harness.images import busybox, file, import_busybox, import_image, layout_of, sh, to_tar
from harness.product import PROGRAMS


def listed(jobfs, *options):
    return [(image["tenant"], image["name"])
            for image in jobfs("image", "ls", "--json", *options).json["images"]]


def test_an_image_is_listed_shown_replaced_and_removed(jobfs):
    assert jobfs("image", "ls", "--json").json == {"images": []}
    layout_of([file("a", "12345")], User="app", Cmd=["sh", "-c", "a b"],
              Labels={"note": "\x1b[2J"}).write_archive("a.tar")
    jobfs("image", "import", "a.tar", "tools:latest").complains("image tools:", "5 B")
    image = jobfs("image", "import", "--json", "-", "other:1", stdin=read("a.tar")).json
    assert image == jobfs("image", "show", "--json", "other:1").json
    assert (image["size_bytes"], image["config"]["User"]) == (5, "app")
    table = jobfs("image", "ls").out
    assert re.fullmatch(r"IMAGE .*\nother:1 +default +no .* 5 B\ntools .*\n", table)
    shown = jobfs("image", "show", "tools").out
    assert "sh -c 'a b'" in shown and "note=\\x1b[2J" in shown

    import_image(jobfs, [file("a", "1")], name="tools")
    assert jobfs("image", "show", "--json", "tools").json["size_bytes"] == 1
    jobfs("image", "rm", "tools", "missing", "other:1", status=1).complains("'missing'")
    assert listed(jobfs) == []


def test_what_cannot_be_done_gets_one_line(jobfs):
    import_image(jobfs, [file("a")])
    write("taken", "mine")
    for command, words in [
        (["import", "missing.tar", "a"], ["'missing.tar'", "No such file"]),
        (["import", "taken", "a b"], ["'a b' is not a valid image name"]),
        (["import", "taken", "a"], ["'taken'", "not a tar"]),
        (["show", "missing"], ["'missing'"]),
        (["show", "--tenant", "other", "image"], ["'image'"]),
        (["share", "missing"], ["'missing'"]),
        (["export", "missing", "new.tar"], ["'missing'"]),
        (["export", "image", "taken"], ["'taken'", "already exists"]),
        (["export", "image", "missing/new.tar"], ["'missing/new.tar'", "No such file"]),
        (["pull", "oci:a/path"], ["needs a name"]),
    ]:
        jobfs("image", *command, status=1).complains(*words)
    jobfs("commit", "missing", "a", status=1).complains("'missing'")
    assert listed(jobfs) == [("default", "image")] and read("taken") == b"mine"
    assert not [name for name in os.listdir() if "partial" in name or name == "new.tar"]


def test_a_terminal_shows_progress_but_carries_no_image(jobfs):
    write("flat.tar", to_tar([file("a", noise(4 * MIB))]))
    outer, inner = pty.openpty()
    jobfs("image", "import", "flat.tar", "image", stderr=inner)
    shown = ""
    while not shown.endswith("\n"):
        shown += os.read(outer, 4096).decode()
    assert re.search(r"\rimporting: \d+%.*\r +\rjobfs: image image:", shown)
    jobfs("image", "export", "image", "-", stdout=inner, status=1).complains("terminal")
    jobfs("image", "import", os.ttyname(inner), "a", status=1).complains("terminal")
    os.close(inner)
    os.close(outer)


def test_an_export_that_fails_leaves_no_file(jobfs):
    import_image(jobfs, [file("a", noise(4 * MIB))])
    os.mkdir("out")
    jobfs.host("ulimit -f 1024; jobfs image export image out/a.tar", status=1).complains(
        "'out/a.tar'", "too large")
    assert os.listdir("out") == []


def test_an_export_that_nobody_reads_does_not_keep_the_daemon(jobfs):
    import_image(jobfs, [file("a", noise(8 * MIB))])
    client = Process(["jobfs", "image", "export", "image", "-"], env=jobfs.env)
    wait_until(lambda: machine.descendants(client.popen.pid), "the unpacker has started")
    client.signal(signal.SIGSTOP)
    jobfs("stop")
    client.signal(signal.SIGKILL).wait(status=None)


def test_each_tenant_has_its_own_names_and_sees_what_is_shared(jobfs):
    import_image(jobfs, [file("a", "1")], name="base")
    import_image(jobfs, [file("a", "22")], name="own", tenant="acme")
    assert listed(jobfs) == [("default", "base"), ("acme", "own")]
    assert listed(jobfs, "--tenant", "acme") == [("acme", "own")]
    assert jobfs("image", "share", "--json", "base").json["shared"]
    assert listed(jobfs, "--tenant", "new") == [("default", "base")]
    jobfs("image", "export", "--tenant", "acme", "base", "base.tar")
    jobfs("image", "rm", "--tenant", "acme", "base", status=1).complains("'base'")
    jobfs("image", "share", "--off", "base")
    jobfs("image", "rm", "--tenant", "acme", "own")
    assert listed(jobfs, "--tenant", "acme") == []
    assert "base\tdefault" in jobfs("__complete", "--", "run", "--image", "b").out
    assert "base\tdefault" in jobfs("__complete", "--", "image", "rm", "a", "").out


@pytest.mark.root_only
def test_a_member_imports_and_exports_with_their_own_rights(jobfs):
    jobfs.store.mkdir(mode=0o711)
    jobfs.configure("control: {group: jobfs-control}\n")
    jobfs("status")
    member = jobfs.other(user="jobfs-member")
    write("tree/open")
    member("image", "import", "tree", "image")
    write("tree/secret", mode=0o600)
    write("secret.tar", to_tar([file("a")]), mode=0o600)
    for command in [["import", "tree", "a"], ["import", "secret.tar", "a"],
                    ["export", "image", "new.tar"]]:
        reason = "may not read" if "tree" in command else "Permission denied"
        member("image", *command, status=1).complains(reason)
    member("image", "share", "image", status=1).complains("only the store's owner")


def test_commit_reports_the_new_image(jobfs):
    job = jobfs.create(image=import_busybox(jobfs))
    job.exec(sh("echo 1 > /one"))
    job.exec(sh("echo 2 > /two"))
    jobfs("commit", job.id, "both").complains("image both:")
    image = jobfs("commit", "--json", f"{job.id}@1", "first").json
    assert image == jobfs("image", "show", "--json", "first").json
    assert jobfs.run(sh("cat /one; ! cat /two"), image="first").out == "1\n"
    jobfs("commit", job.id, "a b", status=1).complains("not a valid image name")


@pytest.fixture
def downloads(jobfs, tmp):
    """The directory in which a pull keeps its files, and must leave none."""
    (tmp / "downloads").mkdir()
    jobfs.env["TMPDIR"] = str(tmp / "downloads")
    yield
    wait_until(lambda: not os.listdir(tmp / "downloads"), "the pull's files are gone")


@pytest.fixture
def registry(jobfs, tmp):
    """The address of a registry on loopback that has `team/app:1`."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    write("registry.yaml", f"""
        version: 0.1
        log: {{level: error, accesslog: {{disabled: true}}}}
        storage: {{filesystem: {{rootdirectory: {tmp}/registry}}}}
        http: {{addr: "127.0.0.1:{port}"}}""")
    server = Process(["docker-registry", "serve", "registry.yaml"])

    def listens():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0
    wait_until(listens, "the registry listens")
    layout_of(busybox(), [file("etc/motd", "pulled\n")], User="app").write_directory("layout")
    host(["skopeo", "copy", "--dest-tls-verify=false", "--format", "v2s2", "--digestfile", "digest",
          "oci:layout", f"docker://127.0.0.1:{port}/team/app:1"], env=jobfs.env)
    yield f"127.0.0.1:{port}"
    server.signal(signal.SIGKILL).wait(status=None)


def test_an_image_is_pulled_from_a_registry(jobfs, registry, downloads):
    tagged, pinned = f"{registry}/team/app:1", f"{registry}/team/app@{read('digest').decode()}"
    jobfs("image", "pull", tagged).complains(f"image {tagged}:")
    jobfs("image", "pull", "--tenant", "acme", "docker://" + pinned, "app")
    jobfs("image", "pull", "oci:layout", "local")
    jobfs("image", "pull", f"{registry}/team/app:2", status=1).complains(
        "can't pull", "team/app:2", "manifest unknown")
    assert listed(jobfs) == [("default", tagged), ("acme", "app"), ("default", "local")]
    assert jobfs.run(sh("id -un; cat /etc/motd"), image=tagged).out == "app\npulled\n"


@pytest.fixture
def fake_skopeo(jobfs, tmp):
    """Puts a script in skopeo's place."""
    jobfs.env["PATH"] = f"{tmp}/bin:{jobfs.env['PATH']}"
    return lambda script: write(tmp / "bin/skopeo", f"#!/bin/sh\n{script}\n", mode=0o755)


def test_only_a_registry_on_loopback_may_lack_a_certificate(jobfs, fake_skopeo, downloads):
    fake_skopeo('echo "$*" >&2; exit 1')
    for reference, is_local in [
        ("debian:12", False), ("docker:24", False), ("localhost:5000", False),
        ("127.0.0.1.registry.example/a", False), ("localhost.registry.example/a", False),
        ("localhost/a", True), ("127.0.0.2:5000/a", True), ("[::1]:5000/a", True),
    ]:
        called = jobfs("image", "pull", reference, "a", status=1)
        called.complains(f" docker://{reference} ")
        assert ("tls-verify=false" in called.err) == is_local


def test_a_pull_checks_what_it_can_before_it_downloads(jobfs, downloads):
    jobfs("status")
    jobfs.env["PATH"] = str(PROGRAMS)
    jobfs("image", "pull", "localhost/a", "a b", status=1).complains("not a valid image name")
    jobfs("image", "pull", "localhost/a", status=1).complains("skopeo isn't installed", "import")


def test_a_pull_that_is_killed_leaves_no_file_and_no_process(jobfs, fake_skopeo, downloads):
    fake_skopeo('touch "$2/part" started; exec sleep 100')
    client = Process(["jobfs", "image", "pull", "localhost/a"], env=jobfs.env)
    wait_until(lambda: os.path.exists("started"), "the download has begun")
    client.signal(signal.SIGKILL).wait(status=-signal.SIGKILL)
    assert "sleep" not in machine.descendants().values()
