"""The overlay that is a job's root: the sandbox's own layer, mount points, and policies."""

import json
import os
import re
import shutil

import pytest

from harness import host, read, write
from harness.api import Api
from harness.e2b import Control
from harness.images import (GROUP, MTIME, PASSWD, busybox, directory, file, import_busybox,
                            import_image, sh, symlink, whiteout)
from harness.mcp import Model

OWN_PATHS = ["artifacts", "dev", "inputs", "proc", "sandbox", "spaces", "tmp", ".ca",
             ".ca-bundle.pem", "sys"]


def kept(job):
    """The paths that the job has in its root layer."""
    top = job.dir / "root"
    return sorted(str(path.relative_to(top)) for path in top.rglob("*"))


def policy(**lists):
    return write("p.yaml", json.dumps({"version": 1, "filesystem_policy": lists}))


def writable(job, *directories):
    script = 'for it; do if touch "$it/new" 2> /dev/null; then echo "$it"; fi; done'
    return job.exec(["sh", "-c", script, "-", *directories]).out.split()


@pytest.mark.kernel
@pytest.mark.parametrize("has_image", [True, False])
def test_the_root_layer_has_only_what_the_job_wrote(jobfs, network, tmp, has_image):
    server = network.serve()
    root = {"image": import_busybox(jobfs)} if has_image else {"writable_root": True}
    (jobfs.mount / "spaces/s").mkdir()
    write("host/in/file")
    job = jobfs.create(**root, ro=[write("host/file", "read\n"), "host/in"],
                       input="host", space="s", workdir="/work/here", artifacts_dir="/srv/out",
                       policy=network.policy(server.endpoint(),
                                             filesystem_policy={"read_write": ["/var/new"]}))
    assert job.exec(sh(f"pwd; cat {tmp}/host/file /inputs/host/file")).out == (
        "/work/here\nread\nread\n")
    assert kept(job) == []

    assert writable(job, "/dev", "/inputs", "/inputs/host", f"{tmp}/host/in", "/spaces", "/tmp",
                    "/sandbox", "/spaces/s", "/srv/out", ".", "/var/new") == [
        "/tmp", "/sandbox", "/spaces/s", "/srv/out", ".", "/var/new"]
    assert kept(job) == ["var", "var/new", "var/new/new", "work", "work/here", "work/here/new"]
    assert os.listdir(job.files) == ["new"]
    assert writable(job, "/usr/bin", "/") == ["/usr/bin"] * has_image + ["/"]


@pytest.mark.kernel
def test_the_own_layer_keeps_the_attributes_of_what_it_covers(jobfs):
    image = import_busybox(jobfs, directory("etc", 0o2775, gid=50), file("etc/group", GROUP, 0o664),
                           directory("data", 0o750, uid=1234), file("data/old"))
    job = jobfs.create(image=image, artifacts_dir="/data/new/out")
    assert job.exec(sh("stat -c '%a %Y' /etc /etc/group /data; ls /data")).out.split() == [
        "2775", str(MTIME), "664", str(MTIME), "750", str(MTIME), "new", "old"]
    owners = job.exec(sh("stat -c %u:%g /etc /data /data/old /usr")).out.split()
    assert owners[:2] == (["0:50", "1234:0"] if os.getuid() == 0 else ["0:0", "0:0"])
    devices = job.exec(sh("touch /new; stat -c %d / /new /etc/hosts /bin/busybox")).out.split()
    assert len(set(devices)) == 1


def test_the_account_files_gain_only_what_they_lack(jobfs):
    show = sh("cat /etc/passwd /etc/group")
    user, group = "sandbox:*:1000:1000:sandbox:/sandbox:/bin/sh\n", "sandbox:*:1000:\n"
    image = import_busybox(jobfs, file("etc/passwd", PASSWD + "node:x:1000:1000::/:/bin/sh"))
    assert jobfs.run(show, image=image).out == (
        PASSWD + "node:x:1000:1000::/:/bin/sh\n" + user + GROUP + group)
    assert jobfs.run(sh("id -un; id -gn; id -u sandbox"), image=image, user="77:88").out == (
        "user77\nuser77\n1000\n")

    image = import_busybox(jobfs, file("etc/passwd", PASSWD + "sandbox:x:998:998::/:/bin/sh\n"),
                           whiteout("etc/group"))
    assert jobfs.run(show, image=image).out == (
        PASSWD + "sandbox:x:998:998::/:/bin/sh\nroot:*:0:\n" + group)


def test_a_generated_file_can_be_replaced_and_the_next_job_has_its_own(jobfs, network):
    options = {"policy": network.policy(network.serve().endpoint())}
    image = import_busybox(jobfs, symlink("etc/resolv.conf", "/run/missing"),
                           file("etc/hostname", "builder\n"))
    check = sh("cat /etc/resolv.conf /etc/hostname; grep -q CERTIFICATE $SSL_CERT_FILE; "
               "cmp $SSL_CERT_FILE /etc/ssl/certs/ca-certificates.crt")
    job = jobfs.create(image=image, **options)
    assert job.exec(check).out == "nameserver 127.0.0.1\njobfs\n"
    job.exec(sh("cd /etc; chmod -R u+w .; for it in hostname ssl/certs/ca-certificates.crt; do "
                "echo mine > new; mv new $it; done; ! chmod 644 $SSL_CERT_FILE"))
    assert job.exec(sh("cat /etc/hostname")).out == "mine\n"
    assert not any(path.is_file() and b"CERTIFICATE" in read(path)
                   for path in (job.dir / "root").rglob("*"))
    jobfs("commit", job.id, "next")
    assert jobfs.run(check, image="next", **options).out == "nameserver 127.0.0.1\njobfs\n"


@pytest.mark.kernel
@pytest.mark.parametrize("kind", ["file", "link out", "link in"])
def test_an_image_decides_nothing_about_the_sandboxs_own_paths(jobfs, tmp, kind):
    os.mkdir("outside")
    make = {"file": file, "link out": lambda name: symlink(name, tmp / "outside"),
            "link in": lambda name: symlink(name, "/usr")}[kind]
    image = import_busybox(jobfs, *map(make, OWN_PATHS))
    (jobfs.mount / "spaces/s").mkdir()
    job = jobfs.run(sh("echo a > /artifacts/a; echo b > /spaces/s/b; touch /tmp/c /sandbox/d; "
                       "cat /dev/null /proc/self/comm /inputs/in; ls /usr"),
                    image=image, space="s", input=write("in", "in\n"))
    assert job.out == "cat\nin\nbin\n" and read(job.files / "a") == b"a\n"
    assert kept(job) == [] and os.listdir("outside") == []


@pytest.mark.parametrize("target", ["/artifacts", "/proc/sys", "/dev", "/bin/busybox", "../../HOST",
                                    "HOST", "/usr/etc"])
def test_a_link_at_etc_leads_no_write_out_of_the_own_layer(jobfs, tmp, target):
    os.mkdir("outside")
    link = symlink("etc", target.replace("HOST", str(tmp / "outside")))
    image = import_image(jobfs, busybox(), [whiteout("etc")], [link])
    job = jobfs.run(sh("readlink /etc; ls /dev /proc/sys/ | grep hosts || cat /etc/hostname"),
                    None, image=image)
    has_etc = "HOST" in target or target == "/usr/etc"
    assert job.out == link[0].linkname + "\n" + "jobfs\n" * has_etc
    assert kept(job) == [] and os.listdir("outside") == [] and os.listdir(job.files) == []


def test_a_link_in_the_root_leads_no_grant_onto_the_sandboxs_own_paths(jobfs, tmp):
    granted = write(tmp / "data/file", "read\n").parent
    parent = jobfs.create(image=import_busybox(jobfs))

    def options(command):
        parent.exec(sh(f"rm -rf {granted}; mkdir -p {tmp}; {command} {granted}"))
        return {"from": parent.id, "ro": granted}

    for target in "/", "/artifacts/sub", "/proc/sys", "/dev", "/spaces":
        jobfs.refuses(granted, "sandbox's own", **options(f"ln -s {target}"))
    jobfs.refuses(granted, "scratch", **options("ln -s /tmp"))
    jobfs.refuses(granted, "a file is in the way", **options("touch"))
    assert jobfs.run(sh("cat /moved/file"), **options("ln -s /moved")).out == "read\n"


def test_a_mount_point_that_an_earlier_job_deleted_is_made_again(jobfs):
    parent = jobfs.run(sh("rm -r /home"), image=import_busybox(jobfs))
    job = jobfs.run(sh("ls /home; touch made"), artifacts_dir="/home/out", **{"from": parent.id})
    assert job.out == "out\n" and os.listdir(job.files) == ["made"]


def test_an_artifacts_dir_may_not_lead_through_a_link(jobfs):
    image = import_busybox(jobfs, symlink("work", "home"), symlink("loop", "loop"))
    jobfs.refuses("/work/app", "/home/app", image=image, artifacts_dir="/work/app")
    jobfs.refuses("/loop", image=image, artifacts_dir="/loop")
    jobfs.refuses("/etc/os-release", image=image, artifacts_dir="/etc/os-release")


@pytest.mark.kernel
def test_a_policy_files_lists_hold_on_an_image(jobfs):
    image = import_busybox(jobfs, file("secret/key"), file("app/conf/fixed"), file("app/old"))
    job = jobfs.create(image=image, policy=policy(read_only=["/bin", "/app/conf", "/dev/zero"],
                                                  read_write=["/app", "/var/new"]))
    assert job.exec(sh("ls /app /etc/os-release; id -un")).out.split() == [
        "/etc/os-release", "/app:", "conf", "old", "root"]
    job.exec(sh("for it in /secret /home /root; do test ! -e $it; done; ! echo > /dev/zero"))
    assert writable(job, "/", "/etc", "/usr/bin", "/app/conf", "/app", "/var/new") == [
        "/app", "/var/new"]
    job.exec(sh("rm /app/old; ! mv /app/conf /app/moved; ls /app/conf/fixed"))
    assert {"app/new", "var/new/new"} <= set(kept(job))
    again = jobfs.run(sh("ls /app/new /var/new/new /secret/key; ! ls /app/old"),
                      policy="default", **{"from": job.id})
    assert again.out == "/app/new\n/secret/key\n/var/new/new\n"


def test_a_policy_file_can_show_a_whole_image_read_only(jobfs):
    image = import_busybox(jobfs, symlink("all", "/"))
    job = jobfs.create(image=image, policy=policy(read_only=["/"], read_write=["/home"]))
    assert writable(job, "/", "/etc", "/home") == ["/home"]
    assert kept(job) == ["home", "home/new"]
    assert "read_write" in jobfs.run(["true"], image=image, policy=policy(read_only=["/"])).err
    jobfs.refuses("/opt", "image has no such", image=image, policy=policy(read_only=["/opt"]))
    jobfs.refuses("/all", "link", image=image,
                  policy=policy(read_only=["/usr"], read_write=["/all"]))


def test_no_link_in_an_image_makes_a_read_only_path_writable(jobfs):
    image = import_busybox(jobfs, file("srv/conf/file"), symlink("app", "srv"),
                           symlink("conf", "srv/conf"), symlink("srv/alias", "/srv/conf"),
                           symlink("srv/detour", "/conf"))
    for read_only, read_write in [("/srv", "/app"), ("/srv/conf", "/app"), ("/conf", "/srv"),
                                  ("/app/conf", "/srv"), ("/app/alias", "/app"),
                                  ("/srv/detour", "/srv")]:
        jobfs.refuses(read_only, read_write, "link", image=image,
                      policy=policy(read_only=["/usr", read_only], read_write=[read_write]))
    for read_only, top in ("/app/conf", "/app"), ("/srv/alias", "/srv"):
        job = jobfs.create(image=image,
                           policy=policy(read_only=["/usr", read_only], read_write=[top]))
        assert writable(job, top, f"{top}/conf") == [top]


def test_a_policy_files_lists_hold_without_an_image(jobfs):
    job = jobfs.create(writable_root=True, policy=policy(read_only=["/usr"], read_write=["/app"]))
    assert writable(job, "/", "/etc", "/usr", "/app") == ["/app"]
    assert kept(job) == ["app", "app/new"]


def test_a_read_only_root_has_scratch_where_the_job_must_write(jobfs):
    write("src/a")
    image = import_busybox(jobfs, WorkingDir="/usr/src/app")
    job = jobfs.create(image=image, read_only_root=True, policy=policy(read_write=["/var/cache"]),
                       copy="src:/work")
    assert writable(job, "/", "/etc", "/home", ".", "/var/cache", "/work") == [
        ".", "/var/cache", "/work"]
    jobfs.refuses("can't write there", image=image, read_only_root=True, copy="src/a:/etc/a")


def test_a_root_without_an_image_can_be_taken_read_only(jobfs):
    parent = jobfs.run("mkdir /work; echo kept > /work/file", writable_root=True)
    job = jobfs.create(read_only_root=True, workdir="/work", **{"from": parent.id})
    assert job.exec("cat file").out == "kept\n" and writable(job, "/", ".") == []


def test_wget_trusts_the_proxy_once_the_systems_bundle_is_replaced(jobfs, network):
    server = network.serve()
    if not shutil.which("wget"):
        pytest.skip("needs GNU Wget")
    libraries = re.findall(r"/\S+", host(["ldd", shutil.which("wget")]).out)
    image = import_busybox(jobfs, file("gnu-wget", read(shutil.which("wget")), 0o755),
                           *(file(path[1:], read(path), 0o755) for path in libraries))
    job = jobfs.run(sh("cd /etc/ssl/certs; rm ./*; touch ca-certificates.crt; "
                       f"/gnu-wget -qO- {server.url}; "
                       f"! env -u SYSTEM_WGETRC /gnu-wget {server.url}"),
                    image=image,
                    policy=network.policy(server.endpoint(protocol="rest", access="read-only")))
    assert job.out == "hello\n" and "not trusted" in job.err


def test_a_copy_into_the_root_is_kept(jobfs):
    write("src/a", "x" * 2_000_000)
    image = import_busybox(jobfs)
    job = jobfs.run(sh("rm /app/a"), image=image, copy=["src:/app", "src/a:/etc/new/b"])
    assert kept(job) == ["app", "etc", "etc/new", "etc/new/b"] and "discarded" not in job.err
    jobfs.run(sh("echo >> a; touch b"), image=image, user="app", copy="src:/app", workdir="/app")
    jobfs.refuses("--root-bytes", image=image, copy="src:/app", root_bytes="1M")
    if os.getuid() == 0:
        jobfs.refuses("may not write", "--workdir", image=image, user="app", copy="src:/app")


def test_a_stale_grant_is_mounted_again_with_the_roots_directories_in_it(jobfs, tmp):
    write("project/file", "old")
    os.mkdir("project/build")
    job = jobfs.create(image=import_busybox(jobfs), ro="project", workdir=tmp / "project",
                       policy=policy(read_write=[f"{tmp}/project/build"]))
    job.start(sh("exec 3<file; echo kept > build/own; echo ready; read line")).expect("ready")
    os.rename(write("project/next", "new\n"), "project/file")
    result = job.exec(sh("cat file build/own"))
    assert (result.out, result.err) == ("new\nkept\n", "")
    assert read(f"{job.dir}/root{tmp}/project/build/own") == b"kept\n"


def test_the_file_calls_work_on_an_images_files(jobfs):
    import_busybox(jobfs, file("opt/app/run", "old", 0o4755, uid=1234), file("opt/gone/file"))
    jobfs.configure("templates: {base: {image: busybox, user: root}}\n")
    jobfs("stop")
    box = Control(Api.serve(jobfs)).create()
    before = box.job.exec(sh("stat -c '%a %u' /opt/app/run")).out
    box.files("Move", {"source": "/opt/app", "destination": "/opt/moved"})
    box.files("Remove", {"path": "/opt/gone"})
    box("POST", "/files?path=/etc/os-release", b"new\n",
        {"Content-Type": "application/octet-stream"})
    after = box.job.exec(sh("stat -c '%a %u' /opt/moved/run; ls /opt; cat /etc/os-release")).out
    assert after == before + "moved\nnew\n"

    box.job.exec(sh("touch /artifacts/file"))
    box.files("Move", {"source": "/home", "destination": "/away"}, status=None)
    box.job.exec(sh("ls /home/app /home/user/file; test ! -e /away"))


def test_a_file_that_root_replaces_keeps_its_owner(jobfs):
    with Model(jobfs, "--image", import_busybox(jobfs)) as model:
        model("create")
        for path in "/etc/settings", "/artifacts/settings", "/tmp/settings":
            show = f"stat -c '%a %u:%g' {path}; cat {path}"
            before = model.run(f"touch {path}; chmod 640 {path}; chown app:staff {path}; {show}")
            model("files_write", path=path, content="new")
            assert model.run(show)["stdout"] == before["stdout"] + "new"
            assert before["stdout"] == ("640 1234:50\n" if os.getuid() == 0 else "640 0:0\n")
