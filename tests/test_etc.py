"""A program finds its packaged settings and the usual places, and nothing that is private."""

import hashlib
import os
import re
import struct
import zipfile
from pathlib import Path

import pytest

from harness import host, machine, read, write
from harness.images import directory, file, import_busybox, sh

SHIPPED = "# The settings as the package shipped them.\n"
SECRET = "password = hunter2, which an administrator wrote\n"
ETC = Path("/etc/opt/app")


def md5(text):
    return hashlib.md5(text.encode()).hexdigest()


def install(name, conffiles=(), templates=(), directories=()):
    """Enters a package in dpkg's database. `conffiles` has the content of each name."""
    conffiles, info = dict(conffiles), f"/var/lib/dpkg/info/{name}"
    for path in directories:
        (ETC / path).mkdir()
    for path, text in conffiles.items():
        write(ETC / path, text)
    write(info + ".list", "".join(f"{ETC / path}\n" for path in [*directories, *conffiles]))
    write(info + ".md5sums", "".join(f"{md5(text)}  usr/share/{name}/a\n" for text in templates))
    write(info + ".postinst")
    with open("/var/lib/dpkg/status", "a") as status:
        status.write(f"Package: {name}\nConffiles:\n")
        status.writelines(f" {ETC / path} {md5(text)}\n" for path, text in conffiles.items())


@pytest.fixture(params=["root", "jobfs-user"])
def own_host(request, jobfs, tmp):
    """A daemon of either user, on a host whose /etc and package database are the test's. tests/run
    has given this half a mount namespace of its own."""
    host("""mkdir -m 1777 stores; mkdir -p /var/lib etc/opt/app etc/alternatives
            cp /etc/{passwd,group,ld.so.cache} etc; cp -d /etc/alternatives/awk etc/alternatives
            timeout 30 mount --bind etc /etc
            timeout 30 mount -t tmpfs -o mode=755 tmpfs /var/lib""")
    write("/var/lib/dpkg/status")
    write("/var/lib/dpkg/info/base.list", f"{ETC.parent}\n{ETC}\n")
    yield jobfs.other(tmp / "stores/store", None if request.param == "root" else request.param)
    machine.unmount("/var/lib")
    machine.unmount("/etc")


def shown(jobfs):
    return set(jobfs.run(["find", ETC, "-mindepth", "1", "-printf", "%P\\n"]).out.split())


@pytest.mark.root_only
@pytest.mark.kernel
def test_only_what_packages_shipped_is_shown(own_host):
    template = SHIPPED + "# A script copies this from /usr/share.\n"
    names = ["same", "edited", "private", "upgraded", "closed/inside", "replaced"]
    install("app", {**dict.fromkeys(names, SHIPPED), "empty": ""}, [template], ["conf.d", "closed"])
    write(ETC / "copied", template)
    write(ETC / "upgraded.dpkg-dist", SHIPPED)
    for name in "edited", "upgraded", "added", "own/added":
        write(ETC / name, SECRET)
    write(ETC / "marker")
    os.chmod(ETC / "private", 0o640)
    os.chmod(ETC / "closed", 0o711)
    os.unlink(ETC / "replaced")
    os.mkfifo(ETC / "replaced")
    for name, target in [("to-same", "same"), ("to-edited", "edited"), ("to-usr", "/usr/bin/env"),
                         ("to-shadow", "/etc/shadow"), ("to-nothing", "/srv/secret-plan")]:
        os.symlink(target, ETC / name)

    assert shown(own_host) == {"same", "empty", "conf.d", "copied", "upgraded",
                               "upgraded.dpkg-dist", "to-same", "to-usr"}
    assert own_host.run(f"cd {ETC}; cat to-same upgraded copied").out == 2 * SHIPPED + template
    own_host.run("grep -rq hunter2 /etc", status=1)


@pytest.mark.root_only
def test_a_generated_file_is_shown_unless_it_may_hold_an_administrators_answers(own_host):
    files = [("quiet", "generated", SHIPPED), ("quiet", "edited", SHIPPED + "#"),
             ("asking", "answers", SECRET)]
    write("/var/lib/ucf/registry", "".join(f"{by} \t {ETC / name}\n" for by, name, _ in files))
    write("/var/lib/ucf/hashfile", "".join(f"{md5(it)}  {ETC / name}\n" for _, name, it in files))
    write("/var/lib/dpkg/info/asking:amd64.templates")
    for _, name, text in files:
        write(ETC / name, text + "mine" * (name == "edited"))
    write("/etc/ssl/certs/key.pem", "-----BEGIN PRIVATE KEY-----\n")
    assert shown(own_host) == {"generated"}
    own_host.run("test ! -e /etc/ssl/certs/key.pem")


@pytest.mark.root_only
def test_links_and_acls_tell_nothing_private(own_host):
    install("app", dict.fromkeys(["same", "granted", "denied"], SHIPPED))
    host(f"""mkdir -m 700 /var/lib/private {ETC}/private; mkdir /var/lib/plan {ETC}/customer
             for place in /var/lib/private /var/lib/plan {ETC}/private {ETC}/customer; do
                 ln -s /usr/bin/env $place/env; ln -s $place/env {ETC}/via-${{place//\\//-}}
             done
             cd {ETC}; ln -s ../app/same to-same; ln -s to-same twice; ln -s /bin/sh to-bin""")
    anyone = 0xFFFFFFFF
    job_uid = int(own_host.run("awk -v me=$(id -u) '$1 == me { print $2 }' /proc/self/uid_map").out)
    for name, named, other in ("granted", 4, 0), ("denied", 0, 4):
        acl = [(1, 6, anyone), (2, named, job_uid), (4, other, anyone),
               (0x10, 4, anyone), (0x20, other, anyone)]
        os.setxattr(ETC / name, "system.posix_acl_access",
                    struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *it) for it in acl))
    install("later")
    assert shown(own_host) == {"same", "to-same", "twice", "to-bin"}


@pytest.mark.root_only
def test_the_listed_paths_show_no_credentials(own_host):
    for path in "ssl/openssl.cnf", "ssl/certs/site.p12", "ssl/certs/java/notes", "alternatives/a":
        write("/etc/" + path, SECRET)
    write("/etc/ssl/certs/ours.pem", "-----BEGIN CERTIFICATE-----\n")
    own_host.run("grep -rq hunter2 /etc", status=1)
    job = own_host.run("test -e /etc/ssl/certs/ours.pem && openssl req -x509 -newkey ed25519 "
                       "-nodes -keyout key -subj /CN=a -text")
    assert "CA:TRUE" in job.out


@pytest.mark.root_only
def test_a_new_package_shows_at_once_and_a_later_edit_never(own_host):
    install("first", {"first": SHIPPED})
    running = own_host.create()
    write(ETC / "first", SECRET)
    assert running.exec(["cat", ETC / "first"]).out == SHIPPED
    assert own_host.run(["cat", ETC / "first"]).out == SHIPPED
    install("second", {"second": SHIPPED})
    assert shown(own_host) == {"second"}
    assert running.exec(["ls", ETC]).out == "first\n"


@pytest.mark.root_only
def test_programs_run_where_there_is_no_copy(own_host):
    check = "awk 'BEGIN { print 1 }'; id -un"
    host("rm -r /var/lib/dpkg/info")
    job = own_host.run(check)
    assert job.out == "1\nsandbox\n" and "/var/lib/dpkg/info" in job.err
    host("rm /var/lib/dpkg/status")
    job = own_host.run(check)
    assert job.out == "1\nsandbox\n" and "dpkg" not in job.err


@pytest.mark.usefixtures("job_user")
def test_the_hosts_settings_leave_the_sandboxs_own_alone(jobfs):
    job = jobfs.create(env="PATH=/usr/bin:/opt/mine")
    assert job.exec("cat /etc/bash.bashrc").stdout == read("/etc/bash.bashrc")
    assert job.exec("cat /etc/hostname; bash -lc 'echo $PATH'").out == "jobfs\n/usr/bin:/opt/mine\n"
    assert "jobfs-user" not in job.exec("cat /etc/passwd /etc/group").out
    assert job.exec("id -u daemon; getent group mail | cut -d: -f3").out == "1\n8\n"


@pytest.mark.root_only
@pytest.mark.kernel
def test_a_writable_root_keeps_its_own_edit_of_a_setting(own_host):
    install("app", {"edited": SHIPPED, "removed": SHIPPED})
    first = own_host.run(f"cd {ETC}; echo mine >> edited; rm removed; echo new > new",
                         writable_root=True)
    assert own_host.run(f"cat {ETC}/*", **{"from": first.id}).out == SHIPPED + "mine\nnew\n"
    assert own_host.run(f"cat {ETC}/*").out == 2 * SHIPPED


def test_a_job_can_be_given_more_in_etc_and_var(jobfs):
    policy = write("policy.yaml", """version: 1
filesystem_policy:
  read_only: [/usr, /etc/passwd, /etc/profile]
  read_write: [/etc/app/state, /var/run/app]
""")
    job = jobfs.run("touch /etc/app/state/a /run/app/a; cat /etc/profile /etc/shells /etc/hosts;"
                    "grep -q ^sandbox: /etc/passwd", policy=policy, ro="/etc/hosts")
    assert job.stdout == read("/etc/profile") + read("/etc/shells") + read("/etc/hosts")
    assert jobfs.run("cat /etc/pip.conf", copy=f"{write('mine', 'x')}:/etc/pip.conf").out == "x"
    assert jobfs.run("touch a; pwd", workdir="/etc/work").out == "/etc/work\n"


USE_PLACES = sh("""mktemp -p /var/tmp > /dev/null; test $(stat -c %a /var/tmp) = 1777
                   mkdir -p /var/run/postgresql; touch /run/postgresql/a /var/lock/a
                   test -e /run/lock/a; cat /etc/machine-id""")


@pytest.mark.parametrize("root", ["host", "writable", "image", "read-only image", "template"])
def test_the_usual_places_exist(jobfs, tmp, root):
    if root == "template":
        host("mkdir -p root/bin root/etc root/var/lib root/run; cp /bin/busybox root/bin;"
             "root/bin/busybox --install root/bin")
        jobfs.configure(f"templates: {{t: {{rootfs: {tmp}/root}}}}\n")
    options = {"writable": {"writable_root": True}, "template": {"template": "t"},
               "read-only image": {"read_only_root": True}}.get(root, {})
    if "image" in root:
        options |= {"image": import_busybox(jobfs, file("etc/machine-id")), "user": "app"}
    ids = {jobfs.run(USE_PLACES, **options).out for _ in range(2)}
    assert len(ids) == 2 and all(re.fullmatch("[0-9a-f]{32}\n", each) for each in ids)


def test_an_image_keeps_the_places_that_it_has(jobfs):
    image = import_busybox(jobfs, file("etc/machine-id", "a" * 32), file("var/tmp/a", "1"),
                           file("var/run/b", "2"), file("run/c", "3"), directory("etc/profile.d"),
                           file("etc/profile", "PATH=/bin; . /etc/profile.d/*.sh\n"))
    job = jobfs.run(sh("cat /etc/machine-id /var/tmp/a /var/run/b /run/c; sh -lc 'echo $PATH'"),
                    image=image)
    assert job.out == "a" * 32 + "123/root/.local/bin:/bin\n"


def test_var_tmp_and_run_count_as_scratch(jobfs):
    job = jobfs.run("head -c 600K /dev/zero > /var/tmp/a; head -c 600K /dev/zero > /run/a",
                    status=1, scratch="1M")
    assert "No space left" in job.err


def test_the_usual_variables_exist(jobfs):
    show = "echo $USER $LOGNAME ${PATH%%:*}; test -x $SHELL"
    assert jobfs.run(show).out == "sandbox sandbox /sandbox/.local/bin\n"
    assert jobfs.run(show, env=["HOME=/tmp", "USER=me"]).out == "me sandbox /tmp/.local/bin\n"


def test_what_pip_and_npm_install_runs_by_name(jobfs):
    with zipfile.ZipFile("greet-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("greet.py", "def main(): print('from pip')")
        for name, text in {"METADATA": "Metadata-Version: 2.1\nName: greet\nVersion: 1\n",
                           "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n", "RECORD": "",
                           "entry_points.txt": "[console_scripts]\ngreet=greet:main\n"}.items():
            wheel.writestr("greet-1.dist-info/" + name, text)
    write("package/package.json", '{"name": "hail", "version": "1.0.0", "bin": "hail.js"}')
    write("package/hail.js", "#!/usr/bin/env node\nconsole.log('from npm')\n")
    host("tar -czf hail.tgz package")
    job = jobfs.create(input=[wheel.filename, "hail.tgz"])
    job.exec("python3 -m pip install --user --no-index /inputs/*.whl;"
             "npm install --global --offline /inputs/hail.tgz")
    assert job.exec(["greet"]).out + job.exec(["hail"]).out == "from pip\nfrom npm\n"
