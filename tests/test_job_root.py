"""Root in a job with an image or a writable root: what it can do, and that it gains nothing else.

The tests that take the fixture `job_user` run the other confinement tests again as this root.
"""

import ctypes
import os
import re
import socket
import stat

import pytest

from harness import host, machine, python, read, wait_until, write
from harness.api import Api
from harness.e2b import Control
from harness.images import file, import_busybox, import_debian, sh
from test_attestation import attestation
from test_callers import member  # noqa: F401
from test_limits import count_children, unlimited  # noqa: F401
from test_network import events_of, status_of
from test_sandbox import attempt, call

AS_ROOT = {"writable_root": True, "user": "root"}
DAC_OVERRIDE = 0x02
SEVEN = 0xfb  # CHOWN, DAC_OVERRIDE, FOWNER, FSETID, KILL, SETGID and SETUID
NOTHING = "0" * 16


@pytest.fixture
def real(jobfs):
    """A store whose jobs get a real root. Its daemon isn't started."""
    [check] = [it for it in jobfs("doctor", "--json").json["checks"] if it["name"] == "root"]
    if not check["detail"].startswith("real"):
        pytest.skip(check["detail"])
    return jobfs


@pytest.fixture
def faked(request, jobfs):
    return request.getfixturevalue("unlimited") if os.getuid() == 0 else jobfs


def process_status(process):
    return dict(line.split(":\t") for line in process.out.splitlines())


def host_pids(jobfs, name):
    return [pid for pid, found in machine.descendants(jobfs.pid).items() if found == name]


@pytest.mark.kernel
def test_a_command_runs_as_any_user_of_the_job(jobfs):
    job = jobfs.create(image=import_busybox(jobfs, User="app"))
    show = sh("echo $(id -u) $(id -g) $USER $LOGNAME $HOME $SHELL > /dev/stdout")
    assert job.exec(show).out == "1234 1234 app app /home/app /bin/sh\n"
    assert job.exec(show, user="root").out == "0 0 root root /root /bin/sh\n"
    assert job.exec(show, user="77:staff").out == "77 50 user77 user77 /sandbox /bin/sh\n"
    job.exec(show, 126, user="late").complains("no user 'late'", "/etc/passwd")
    job.exec(sh("echo late:x:2000:50::/tmp:/bin/ash >> /etc/passwd"), user="root")
    assert job.exec(show, user="late").out == "2000 50 late late /tmp /bin/ash\n"
    assert job.exec(sh("echo $(id -u) > $(tty)"), user="late", tty=True).out == "2000\r\n"


@pytest.mark.kernel
def test_a_command_of_another_user_is_confined_and_ended_as_any_is(jobfs):
    policy = write("p.yaml", "version: 1\nfilesystem_policy: {read_only: [/usr, /proc]}\n")
    job = jobfs.create(policy=policy, **AS_ROOT)
    status = process_status(job.exec("cat /proc/self/status", user="5"))
    assert (status["CapPrm"], status["Uid"].split()) == (NOTHING, ["5"] * 4)
    assert job.exec(["ls", "/proc/self/fd"], user="5").out.split() == ["0", "1", "2", "3"]
    assert job.exec(python(attempt, call, "unshare", 0x10000000), user="5").json == "EPERM"
    job.exec("setsid sleep 600 & sleep 600", 124, user="5", timeout="300ms")
    assert sorted(job.exec("exec cat /proc/[0-9]*/comm").out.split()) == ["cat", "jobfs-launcher"]


def test_a_passwd_that_would_block_or_never_end_is_not_read(jobfs):
    job = jobfs.create(image=import_busybox(jobfs))
    for make in "mkfifo", "ln -s /dev/zero":
        job.exec(sh(f"rm /etc/passwd; {make} /etc/passwd"))
        job.exec(["true"], 126, user="app").complains("no user 'app'")
    job.exec(sh("rm /etc/passwd; truncate -s 5M /etc/passwd"))
    job.exec(["true"], 126, user="app").complains("/etc/passwd", "4 MiB")


@pytest.mark.kernel
def test_any_user_may_bind_a_low_port_unless_the_job_has_no_root_of_its_own(jobfs):
    def listen():
        socket.create_server(("127.0.0.1", 80))

    assert jobfs.run(python(attempt, listen), writable_root=True).json == "done"
    assert jobfs.run(python(attempt, listen)).json == "EACCES"


def test_a_missing_program_is_explained(jobfs):
    first = jobfs.run("mkdir /app", writable_root=True)
    assert "--ro PATH" in jobfs.run(["jq9"], 127, read_only_root=True, **{"from": first.id}).err
    image = import_busybox(jobfs, file("script", "#!/bin/perl\n", 0o755))
    job = jobfs.create(image=image)
    job.exec(["jq"], 127).complains("not found in the image", "install it")
    job.exec(["/bin/bash"], 127).complains("no such shell")
    job.exec(["/script"], 127).complains("interpreter")
    job.exec(sh("printf '\\177ELF' > /foreign; chmod +x /foreign; ln -sf /foreign /bin/sh"))
    job.exec(["/foreign"], 126).complains("another architecture")


@pytest.mark.kernel
def test_a_faked_root_passes_modes_and_pretends_to_change_owners(faked):
    def pretend():
        os.mkdir("/closed", 0)
        write("/closed/file")
        os.chown("/closed/file", 5, 5)
        os.setgroups([5])
        os.setuid(5)
        return [os.getuid(), os.stat("/closed/file").st_uid]

    job = faked.run(pretend, **AS_ROOT)
    found = attestation(job)
    assert job.json == [0, 0]
    assert (found["root"], found["capabilities"], found["no_new_privs"]) == (
        "faked", DAC_OVERRIDE, True)


def test_a_faked_root_reads_no_input_that_its_caller_cannot(faked):
    write("data/open", "content")
    write("data/closed", "classified", mode=0)
    job = faked.run("cat /inputs/data/*", 1, input="data", **AS_ROOT)
    assert job.out == "content" and "Permission denied" in job.err


@pytest.mark.root_only
@pytest.mark.kernel
def test_sudo_useradd_and_chown_work(real):
    job = real.create(image=import_debian(real), user="sandbox")
    assert job.exec("""
        sudo useradd -m -G staff alice
        sudo -u alice sh -c 'umask 077; id -Gn > ~/groups'
        ! cat ~alice/groups
        sudo cat ~alice/groups
        sudo chown daemon:adm ~alice/groups; sudo stat -c %U:%G ~alice/groups
    """).out == "alice staff\ndaemon:adm\n"
    assert job.exec("id -Gn", user="alice").out == "alice staff\n"
    root = process_status(job.exec("sudo cat /proc/self/status"))
    assert [int(root[name], 16) for name in ("CapPrm", "CapEff", "CapBnd")] == [SEVEN] * 3
    assert process_status(job.exec("cat /proc/self/status"))["CapPrm"] == NOTHING
    found = attestation(job)
    assert (found["root"], found["capabilities"], found["no_new_privs"], found["uid"]) == (
        "real", SEVEN, False, 1000)


@pytest.mark.root_only
def test_root_stops_a_service_that_runs_as_another_user(real):
    real.run("""
        start-stop-daemon --start --background --make-pidfile --pidfile /run/s.pid \\
            --chuid daemon --exec /bin/sleep -- 600
        until start-stop-daemon --status --pidfile /run/s.pid --name sleep; do sleep 0.05; done
        start-stop-daemon --stop --retry 30 --pidfile /run/s.pid
    """, image=import_debian(real))


@pytest.mark.root_only
def test_the_operator_can_forbid_sudo(real):
    image = import_debian(real)
    real.configure("allow_sudo: false\n")
    job = real.create(image=image, user="sandbox")
    assert "no new privileges" in job.exec("sudo true", 1).err
    assert attestation(job)["no_new_privs"]
    job.exec("touch /file; chown daemon /file", user="root")


@pytest.mark.root_only
@pytest.mark.kernel
def test_root_can_mount_nothing_and_reach_no_device_or_namespace(real):
    def try_all():
        libc = ctypes.CDLL(None, use_errno=True)

        def check(result):
            if result < 0:
                raise OSError(ctypes.get_errno(), "refused")

        namespaces = {"mnt": 0x20000, "uts": 0x4000000, "ipc": 0x8000000, "user": 0x10000000,
                      "pid": 0x20000000, "net": 0x40000000, "cgroup": 0x2000000}
        actions = {
            "mount": lambda: check(libc.mount(b"x", b"/tmp", b"tmpfs", 0, None)),
            "umount": lambda: check(libc.umount2(b"/proc/sys", 2)),
            "chroot": lambda: os.chroot("/tmp"),
            "setns": lambda: check(libc.setns(os.open("/proc/self/ns/mnt", os.O_RDONLY), 0)),
            "hostname": lambda: socket.sethostname("other"),
            "raw socket": lambda: socket.socket(socket.AF_INET, socket.SOCK_RAW, 1),
            "sysctl": lambda: open("/proc/sys/net/ipv4/ip_default_ttl", "w"),
            "device's mode": lambda: os.chmod("/dev/null", 0o666),
            **{f"device in {place}": lambda place=place: os.mknod(
                f"{place}/null", stat.S_IFCHR | 0o666, os.makedev(1, 3))
               for place in ("", "/tmp", "/artifacts")},
            **{name: lambda flag=flag: check(libc.unshare(flag))
               for name, flag in namespaces.items()},
        }
        return {name: attempt(action) for name, action in actions.items()}

    results = real.run(try_all, **AS_ROOT).json
    assert len(results) == 18 and set(results.values()) <= {"EPERM", "EACCES", "EROFS"}, results


@pytest.mark.root_only
def test_no_user_of_a_job_is_one_of_the_host(real):
    job = real.create(image=import_busybox(real, User="app"))
    for user in "root", "app", "nobody":
        job.exec(sh("sleep 600 >&- 2>&- &"), user=user)
    wait_until(lambda: len(host_pids(real, "sleep")) == 3, "all three sleep")
    statuses = [machine.process_status(pid) for pid in host_pids(real, "sleep")]
    ids = {int(it) for status in statuses for key in ("Uid", "Gid", "Groups")
           for it in status[key].split()}
    assert len(ids) == 4 and min(ids) >= 1_900_000_000

    job.exec(["killall", "sleep"], user="root")
    wait_until(lambda: not host_pids(real, "sleep"), "root has killed every user's")


@pytest.mark.root_only
@pytest.mark.kernel
def test_set_id_files_are_inert_on_the_host(real):
    job = real.create(space="s", **AS_ROOT)
    job.exec("for place in / /artifacts /spaces/s; do"
             " cp /usr/bin/id $place; chown 5:5 $place/id; chmod 6755 $place/id; done")
    assert job.exec("/id -u").out == "5\n"
    assert job.exec("/artifacts/id -u; /spaces/s/id -u").out == "0\n0\n"
    for _ in "running", "finished":
        for place in job.dir / "root", job.files, real.mount / "spaces/s":
            assert host([place / "id"]).out == host(["id"]).out
        real("finish", job.id, status=None)


@pytest.mark.root_only
@pytest.mark.kernel
def test_an_input_that_is_closed_to_the_callers_group_stays_closed(real, member):  # noqa: F811
    def as_each_user():
        def text_of(name):
            path = f"/inputs/data/{name}"
            return read(path).decode() if attempt(read, path) == "done" else ""

        for change, argument in (os.setgid, 0), (os.setgroups, []), (os.setgid, 5), (os.setuid, 5):
            change(argument)
            print(text_of("shared"), text_of("closed"), text_of("mounted"))

    write("data/shared", "content", mode=0o640)
    write("data/closed", "classified", mode=0o604)
    write("data/mounted")
    host("chgrp jobfs-control data/*; timeout 30 mount --bind data/closed data/mounted")
    seen = member.run(as_each_user, input="data", **AS_ROOT).out
    assert seen.startswith("content") and "classified" not in seen


@pytest.mark.root_only
@pytest.mark.kernel
def test_the_limit_on_processes_is_for_all_users_together(real):
    def fork_as_each():
        counts = []
        for uid in 1, 2, 3:
            os.setresuid(uid, uid, 0)
            counts.append(count_children(6))
            os.setresuid(0, 0, 0)
        return counts

    assert real.run(fork_as_each, pids="10", **AS_ROOT).json == [6, 3, 0]


@pytest.mark.root_only
@pytest.mark.kernel
def test_the_connections_of_any_user_go_through_the_proxy(real, network):
    api, other = network.serve(), network.serve("other.example.test")
    policy = network.policy(api.endpoint(access="full"), binaries=["/usr/bin/curl"])
    job = real.create(policy=policy, writable_root=True)
    for user in "root", "5":
        assert job.exec(status_of(api.url, "--noproxy", "*"), user=user).out == "200"
        assert job.exec(status_of(other.url), 56, user=user).out == "000"
    assert other.connections == 0
    assert {denial["binary"] for denial in events_of(job, "network.denied")} == {"/usr/bin/curl"}


def test_init_and_the_file_helper_open_nothing_that_libc_would_load(jobfs):
    """Whoever opened one of these FIFOs would wait for ever."""
    api = Api.serve(jobfs)
    job = jobfs.create(image=import_busybox(jobfs), pids="2")
    job.exec(sh("""
        mkdir -p /usr/lib/locale/C.utf8 /usr/share/locale; rm -f /etc/nsswitch.conf /etc/localtime
        mkfifo /usr/lib/locale/locale-archive /usr/lib/locale/C.utf8/LC_CTYPE \\
            /usr/share/locale/locale.alias /etc/nsswitch.conf /etc/localtime /etc/ld.so.cache
        touch /artifacts/é"""))
    api.put(f"/v1/jobs/{job.id}/files/%C3%A9/below", b"", status=None).complains("é")
    job.exec(["true"], 126, user="é").complains("no user 'é'")
    full = job.start(sh("sleep 600 & echo ready; read line")).expect("ready")
    job.exec(["é"], 126).complains("'é'", "--pids")
    full.send().wait()


def test_the_launcher_calls_nothing_that_uses_nss_or_loads_a_library(jobfs):
    loaders = re.compile(r"dlm?open|get(pw|gr|sp|hostby|serv|proto|addrinfo|nameinfo|login)"
                         r"|initgroups|iconv|setlocale|backtrace|pthread_(cancel|exit)|wordexp")
    launcher = jobfs.host("command -v jobfs-launcher").out.strip()
    needed = re.findall(r" U (\w+)", host(["nm", "--dynamic", launcher]).out)
    assert "execvp" in needed and not list(filter(loaders.match, needed))


@pytest.mark.root_only
def test_e2bs_calls_act_as_the_user_that_they_name(real):
    real.configure("templates: {base: {image: busybox}}\n")
    control = Control(Api.serve(real))
    import_busybox(real, Env=["PATH=/bin"])
    box = control.create()
    box.job.exec(sh("mkdir -m 700 /closed"), user="root")
    box("POST", "/files?path=/closed/file&username=root", b"content",
        {"Content-Type": "application/octet-stream"})
    assert box("GET", "/files?path=/closed/file&username=root").body == b"content"
    box("GET", "/files?path=/closed/file", status=403)
    assert box.run("id -un; stat -c %U /closed; echo $PATH").split() == [
        "user", "root", "/home/user/.local/bin:/bin"]


def test_e2bs_calls_cannot_name_root_where_the_template_sets_another_user(jobfs):
    jobfs.configure("templates: {base: {image: busybox, user: app}}\n")
    control = Control(Api.serve(jobfs))
    import_busybox(jobfs)
    box = control.create()
    box("GET", "/files?path=/etc/passwd")
    for method, path, body in [("GET", "/files?path=/etc/passwd&", None),
                               ("POST", "/files?path=/etc/planted&", b"content"),
                               ("POST", "/filesystem.Filesystem/Remove?", {"path": "/etc/group"})]:
        headers = {"Content-Type": "application/octet-stream"} if body == b"content" else {}
        reply = box(method, f"{path}username=root", body, headers, status=401)
        assert "template 'base'" in reply.json["message"]


def test_no_child_of_init_keeps_inits_capabilities(jobfs):
    jobfs.configure("templates: {base: {image: busybox}, admin: {image: busybox, user: root}}\n")
    control = Control(Api.serve(jobfs))
    import_busybox(jobfs)
    for template in "base", "admin":
        box = control.create(templateID=template)
        for user in "user", "root":  # a watch's file helper stays
            box.files(f"CreateWatcher?username={user}", {"path": "/tmp"})
        of_root = attestation(box.job)["capabilities"]
        lines = box.job.exec(sh("exec grep CapPrm /proc/[0-9]*/status"), user="root").out
        _, *children = [int(line.split()[1], 16) for line in lines.splitlines()]
        assert len(children) == 3 and set(children) <= {0, of_root}, lines


@pytest.mark.root_only
def test_e2b_names_each_files_owner_and_group(real):
    real.configure("templates: {base: {image: busybox}}\n")
    control = Control(Api.serve(real))
    import_busybox(real)
    box = control.create()
    box.job.exec(sh("mkdir /d; cd /d; touch a b c d; chown app:staff a; chown 7:8 b;"
                    " chown 1000:1000 c"), user="root")
    for user in "user", "root":
        entries = box.files(f"ListDir?username={user}", {"path": "/d"})["entries"]
        assert [f"{it['owner']}:{it['group']}" for it in entries] == [
            "app:staff", "7:8", "user:user", "root:root"]
