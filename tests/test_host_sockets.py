"""A granted directory gives a job its files, but not the host's sockets and FIFOs in it."""

import errno
import os
import shutil
import signal
import socket
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from harness import host, python, wait_until, write
from test_templates import make_image

NOTHING = {"stream": False, "datagram": False, "from fifo": "", "to fifo": False}
EVERYTHING = {"stream": True, "datagram": True, "from fifo": "the host's", "to fifo": True}


def succeeds(call, *arguments):
    try:
        call(*arguments)
    except OSError as error:
        assert error.errno in (errno.EACCES, errno.ECONNREFUSED, errno.ENXIO, errno.EROFS), error
        return False
    return True


def can_connect(path):
    return succeeds(socket.socket(socket.AF_UNIX).connect, path)


def use_endpoints(directory):
    """Which of the endpoints that `serve` made there can be used."""
    os.chdir(directory)
    received = []
    succeeds(lambda: received.append(os.read(os.open("fifo", os.O_RDONLY | os.O_NONBLOCK), 99)))
    datagrams = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    return {
        "stream": can_connect("stream"),
        "datagram": succeeds(datagrams.sendto, b"x", "datagram"),
        "from fifo": b"".join(received).decode(),
        "to fifo": succeeds(os.open, "other-fifo", os.O_WRONLY | os.O_NONBLOCK),
    }


@pytest.fixture
def serve():
    """Makes sockets and FIFOs in a directory that anyone may use, and a file beside them."""
    def serve(directory):
        write(f"{directory}/file", "content")
        place = os.open(directory, os.O_PATH)
        stack.callback(os.close, place)
        for name, kind in ("stream", socket.SOCK_STREAM), ("datagram", socket.SOCK_DGRAM):
            server = stack.enter_context(socket.socket(socket.AF_UNIX, kind))
            server.bind(f"/proc/self/fd/{place}/{name}")  # the whole path may be too long
            if kind == socket.SOCK_STREAM:
                server.listen()
        for name in "fifo", "other-fifo":
            os.mkfifo(f"{directory}/{name}")
            stack.enter_context(open(f"{directory}/{name}", "r+b", 0)).write(b"the host's")
        for name in "stream", "datagram", "fifo", "other-fifo":
            os.chmod(f"{directory}/{name}", 0o666)

    with ExitStack() as stack:
        yield serve


def assert_only_files_pass(job, inside, outside):
    assert job.exec(["cat", f"{inside}/file"]).out == "content"
    assert job.exec(python(use_endpoints, inside)).json == NOTHING
    assert host(python(use_endpoints, outside)).json == EVERYTHING


@pytest.fixture(params=["root", "rootless"])
def either_daemon(request, jobfs, tmp):
    """For tests in which root mounts something."""
    if request.param == "root":
        return jobfs
    host("mkdir own; chown jobfs-user: own")
    return jobfs.other(store=tmp / "own/store", user="jobfs-user")


def mount_tmpfs(path, options="mode=755"):
    os.makedirs(path, exist_ok=True)
    host(["timeout", "30", "mount", "-t", "tmpfs", "-o", options, "tmpfs", path])


@pytest.mark.parametrize("grant", ["input", "ro", "policy", "template"])
@pytest.mark.usefixtures("job_user")
def test_each_kind_of_grant(jobfs, tmp, serve, grant):
    serve("data/deep")
    jobfs.configure(f"templates: {{t: {{inputs: [{tmp}/data]}}}}\n")
    policy = f"version: 1\nfilesystem_policy: {{read_only: [/usr, {tmp}/data]}}\n"
    value = {"policy": write("p.yaml", policy), "template": "t"}.get(grant, "data")
    inside = tmp if grant in ("ro", "policy") else "/inputs"
    assert_only_files_pass(jobfs.create(**{grant: value}), f"{inside}/data/deep", "data/deep")


def test_a_templates_directory_root(jobfs, tmp, serve):
    serve(make_image(tmp / "image") / "opt/app")
    jobfs.configure(f"templates: {{t: {{rootfs: {tmp}/image}}}}\n")
    script = "cd /opt/app; busybox timeout 1 busybox head -c 10 fifo; busybox cat file"
    assert jobfs.run(["sh", "-c", script], template="t").out == "content"
    assert host(python(use_endpoints, "image/opt/app")).json == EVERYTHING


def test_a_command_sees_what_another_job_replaced_before_it(jobfs):
    other = jobfs.create()
    job = jobfs.create(input=f"{other.files}:live")
    for text in "old", "new":
        other.exec(f"echo {text} > next; mv next file")
        assert job.exec("cat /inputs/live/file").out == text + "\n"


def listen_in_artifacts():
    server = socket.socket(socket.AF_UNIX)
    server.bind("stream")
    os.chmod("stream", 0o666)
    server.listen()
    os.mkfifo("fifo")
    assert can_connect("stream")
    if os.fork() == 0:
        os.closerange(0, 3)
        signal.pause()


@pytest.mark.usefixtures("job_user")
def test_another_jobs_files(jobfs):
    other = jobfs.create()
    other.exec("echo content > file")
    other.exec(python(listen_in_artifacts))
    job = jobfs.create(input=f"{other.files}:live", input_job=f"{other.id}:kept")
    assert job.exec("cd /inputs; cat */file; ls kept; ! test -e kept/stream -o -e kept/fifo"
                    ).out == "content\ncontent\nfile\n"
    assert job.exec(python(can_connect, "/inputs/live/stream")).json is False
    assert other.exec(python(can_connect, "stream")).json is True


def use_own_endpoints(directory):
    os.chdir(directory)
    server = socket.socket(socket.AF_UNIX)
    receiver = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    server.bind("stream")
    server.listen()
    receiver.bind("datagram")
    for name in "fifo", "other-fifo":
        os.mkfifo(name)
        os.write(os.open(name, os.O_RDWR), b"the host's")
    return use_endpoints(".")


def test_a_jobs_own_sockets_and_fifos_work(jobfs):
    os.mkdir("data")
    job = jobfs.create(input="data", space="s")
    for place in "/tmp", "/sandbox", "/dev/shm", "/artifacts", "/spaces/s":
        assert job.exec(python(use_own_endpoints, place)).json == EVERYTHING, place


@pytest.mark.usefixtures("job_user")
def test_a_socket_that_appears_later(jobfs, serve):
    os.mkdir("data")
    job = jobfs.create(input="data")
    job.exec("! ls /inputs/data/file /inputs/data/stream")
    serve("data")
    assert_only_files_pass(job, "/inputs/data", "data")


def change_files():
    write("data/added", "new\n")
    write("data/changed", "new\n")
    os.rename(write("data/next", "new\n"), "data/replaced")
    os.unlink("data/removed")


SHOW = "cd /inputs/data; cat added changed replaced removed 2>/dev/null || true"


@pytest.fixture
def changing(tmp):
    for name in "changed", "replaced", "removed":
        write(f"data/{name}", "old\n")
    return "data"


def test_a_command_sees_what_the_host_changed_before_it(jobfs, changing):
    job = jobfs.create(input=changing)
    assert job.exec(SHOW).out == "old\n" * 3
    change_files()
    assert job.exec(SHOW).out == "new\n" * 3


@pytest.mark.parametrize("background", [False, True])
def test_a_running_program_comes_to_see_what_the_host_changes(jobfs, changing, background):
    job = jobfs.create(input=changing)
    loop = f"while :; do ({SHOW}) > ~/seen; cp ~/seen next; mv next seen; sleep 0.1; done"
    if background:
        job.exec(f"{{ {loop}; }} >/dev/null 2>&1 &")
    else:
        job.start(loop)
    seen = job.files / "seen"
    wait_until(lambda: seen.exists() and seen.read_text() == "old\n" * 3, "it has looked")
    change_files()
    wait_until(lambda: seen.read_text() == "new\n" * 3, "it sees the changes")


def hold(job, command):
    """Runs the command in a shell that stays, and then runs each line that it is sent."""
    script = f'{command}; echo ready; while read line; do eval "$line"; done'
    return job.start(script).expect("ready")


def overlays(job):
    return int(job.exec("grep -c ' /inputs/[^ ]* overlay ' /proc/mounts").out)


def test_a_command_sees_past_files_that_another_has_open(jobfs, changing):
    job = jobfs.create(input=changing)
    holder = hold(job, "cd /inputs/data; exec 3<replaced 4<removed")
    assert job.exec(SHOW).out == "old\n" * 3 and overlays(job) == 1
    change_files()
    assert job.exec(SHOW).out == "new\n" * 3
    write("data/removed", "back\n")
    assert job.exec(SHOW).out == "new\n" * 3 + "back\n" and overlays(job) == 2
    holder.send("cat - changed <&3; /bin/pwd").expect("old").expect("new").expect("/inputs/data")


def test_a_command_sees_a_new_directory_where_another_works_in_the_old(jobfs, serve):
    write("data/out/file", "old")
    job = jobfs.create(input="data")
    hold(job, "cd /inputs/data/out")
    host("rm -r data/out")
    serve("data/out")
    assert_only_files_pass(job, "/inputs/data/out", "data/out")
    job.exec("! touch /inputs/data/new")


def test_a_command_runs_the_new_program_while_the_old_one_runs(jobfs):
    host("mkdir data; cp /bin/cat data/program")
    job = jobfs.create(input="data")
    job.start(["/inputs/data/program"]).send("ready").expect("ready")
    host("cp /bin/echo data/next; mv data/next data/program")
    assert job.exec(["/inputs/data/program", "new"]).out == "new\n"


def list_and_stay(path):
    listing = os.scandir(path)
    print(next(listing).name, flush=True)
    signal.pause()


def test_a_command_lists_new_names_while_another_is_listing(jobfs):
    write("data/first")
    job = jobfs.create(input="data")
    job.start(python(list_and_stay, "/inputs/data")).expect("first")
    assert overlays(job) == 1
    write("data/second")
    assert job.exec("ls /inputs/data").out == "first\nsecond\n"


def test_a_command_sees_past_another_jobs_file_that_is_open(jobfs):
    other = jobfs.create()
    other.exec("mkdir out; echo old > out/file")
    job = jobfs.create(input=f"{other.files}:live")
    for change in "echo $$ > next; mv next out/file", "rm -r out; mkdir out; echo $$ > out/file":
        hold(job, "cd /inputs/live/out; exec 3<file")
        text = other.exec(f"{change}; cat out/file").out
        assert job.exec("cat /inputs/live/out/file").out == text


@pytest.mark.usefixtures("job_user")
def test_a_grant_that_is_mounted_again_keeps_its_masks_and_scratch(jobfs, tmp):
    write("project/file", "old")
    os.mkdir("project/build")
    inner = jobfs.other(store=tmp / "project/store")
    policy = f"version: 1\nfilesystem_policy: {{read_write: [{tmp}/project/build]}}\n"
    job = inner.create(ro="project", policy=write("p.yaml", policy), workdir=tmp / "project")
    hold(job, "exec 3<file; echo a > build/kept")
    os.rename(write("project/next", "new\n"), "project/file")
    assert job.exec("echo b >> build/kept; cat file build/kept; ls -A store").out == "new\na\nb\n"


def test_a_grant_is_not_mounted_again_while_its_store_is_elsewhere(jobfs, tmp):
    write("project/a/main.py")
    job = jobfs.other(store=tmp / "project/a/store").create(input="project")
    holder = hold(job, "exec 3</inputs/project/a/main.py")
    os.rename("project/a", "project/b")
    try:
        os.makedirs("project/a/store")
        os.link(next(Path("project/b/store").glob("*.sock")), tmp / "project/a/store/control.sock")
        result = job.exec("find /inputs/project/ -name '*.db'")
        assert result.out == "" and "the store has been moved" in result.err
    finally:
        shutil.rmtree("project/a")
        os.rename("project/b", "project/a")
    holder.wait()


@pytest.mark.root_only
def test_a_command_sees_past_an_open_file_in_a_mount_below_a_grant(jobfs, either_daemon):
    mount_tmpfs("data/mounted")
    write("data/mounted/file", "old")
    job = either_daemon.create(input="data")
    hold(job, "exec 3</inputs/data/mounted/file")
    assert overlays(job) == 1 + (either_daemon is jobfs)
    os.rename(write("data/mounted/next", "new"), "data/mounted/file")
    assert job.exec("cat /inputs/data/mounted/file").out == "new"


@pytest.fixture
def btrfs(tmp):
    if not shutil.which("mkfs.btrfs") or "btrfs" not in Path("/proc/filesystems").read_text():
        pytest.skip("needs btrfs and mkfs.btrfs")
    host("mkdir disk; truncate -s 128M image; mkfs.btrfs -q image;"
         "timeout 30 mount -o loop image disk")
    yield "disk"
    host("timeout 30 umount --lazy disk")


@pytest.mark.root_only
def test_btrfs_subvolumes_keep_their_files_apart(either_daemon, btrfs, serve):
    host("cd disk; mkdir -p data/old; btrfs subvolume create beside; cd data;"
         "btrfs subvolume create a; echo a > a/file; btrfs subvolume snapshot a old/b;"
         "btrfs subvolume snapshot a old/a; echo b > old/b/file;"
         "btrfs subvolume create a/inner; mkdir a/mounted")
    mount_tmpfs("disk/data/a/mounted")
    for place in "a/inner", "a/mounted":
        serve(f"disk/data/{place}")
    job = either_daemon.create(input="disk/data", workdir="/inputs/data")
    assert "< a\n---\n> b\n" in job.exec("diff -r old/a old/b", status=1).out
    assert job.exec("find . -name file | sort").out.split() == [
        "./a/file", "./a/inner/file", "./a/mounted/file", "./old/a/file", "./old/b/file"]
    for place in "a/inner", "a/mounted":
        assert_only_files_pass(job, f"/inputs/data/{place}", f"disk/data/{place}")


@pytest.mark.usefixtures("job_user")
def test_a_store_stays_hidden_when_the_host_moves_it(jobfs, tmp):
    write("project/a/main.py")
    inner = jobfs.other(store=tmp / "project/a/store")
    job = inner.create(input="project")
    running = job.start("echo ready; read; find /inputs/project ! -type d").expect("ready")
    os.rename("project/a", "project/b")
    try:
        assert running.send().wait().out == "/inputs/project/b/main.py\n"
    finally:
        os.rename("project/b", "project/a")


@pytest.mark.root_only
@pytest.mark.usefixtures("job_user")
def test_mounts_below_a_grant(either_daemon, serve):
    places = ["data", "data/beside", "data/way", "data/way/a b", "data/way/a b/in/nested"]
    for place in places[3:]:
        mount_tmpfs(place)
    for place in places:
        serve(place)
    os.symlink("way/file", "data/link")
    job = either_daemon.create(input="data")
    assert job.exec("cat /inputs/data/link; ! touch /inputs/data/way/new").out == "content"
    for place in places:
        assert_only_files_pass(job, f"/inputs/{place}", place)


@pytest.mark.root_only
@pytest.mark.usefixtures("job_user")
def test_a_socket_that_is_itself_mounted_below_a_grant(either_daemon, serve):
    serve("elsewhere")
    for name in os.listdir("elsewhere"):
        host(["timeout", "30", "mount", "--bind", f"elsewhere/{name}", write(f"data/{name}")])
    assert_only_files_pass(either_daemon.create(input="data"), "/inputs/data", "data")


@pytest.mark.root_only
def test_a_mount_keeps_noexec_and_steady_inode_numbers(either_daemon):
    mount_tmpfs("data", "mode=755,noexec")
    write("data/deep/program", "#!/bin/sh\n", mode=0o755)
    job = either_daemon.create(input="data", workdir="/inputs/data")
    job.exec("deep/program", status=126)
    first, second = (job.exec("stat -c '%d %i' deep deep/program").out for _ in range(2))
    assert first == second and len({line.split()[0] for line in first.splitlines()}) == 1


@contextmanager
def two_overlays_deep(directory):
    host("mkdir empty1 empty2")
    with ExitStack() as stack:
        for empty in "empty1", "empty2":
            host(f"timeout 30 mount -t overlay -o lowerdir={directory}:{empty} overlay {directory}")
            stack.callback(host, f"timeout 30 umount --lazy {directory}")
        yield


@pytest.mark.root_only
def test_a_template_that_overlayfs_refuses(jobfs, tmp):
    jobfs.configure(f"templates: {{t: {{rootfs: {make_image(tmp / 'image')}}}}}\n")
    with two_overlays_deep("image/opt"):
        jobfs.refuses("/opt", "overlayfs", template="t")


@pytest.mark.root_only
def test_a_part_of_the_hosts_root_that_overlayfs_refuses(jobfs):
    policy = write("p.yaml", "version: 1\nfilesystem_policy: {read_only: [/]}\n")
    with two_overlays_deep("/home"):
        assert "'/home': overlayfs" in jobfs.run("! test -e /home", policy=policy).err


@pytest.mark.root_only
def test_the_doctor_tries_an_overlay_of_usr(either_daemon):
    with two_overlays_deep("/usr"):
        assert "overlayfs refuses /usr" in either_daemon("doctor", status=1).out
    mount_tmpfs("/usr/local")
    try:
        either_daemon("doctor")
    finally:
        host("timeout 30 umount /usr/local")


@pytest.mark.root_only
def test_what_overlayfs_refuses_is_not_shown(either_daemon):
    mount_tmpfs("layers")
    write("layers/0/file", "content")
    os.makedirs("data/deep")
    host("cd layers; mkdir 1 empty other;"
         "timeout 30 mount -t overlay -o lowerdir=0:empty overlay 1;"
         "timeout 30 mount -t overlay -o lowerdir=1:other overlay ../data/deep")
    assert either_daemon.run("cat /inputs/1/file", input="layers/1").out == "content"
    either_daemon.refuses("data/deep", "overlayfs", "--copy", input="data/deep")
    job = either_daemon.run("cat /inputs/data/deep/file", status=1, input="data")
    assert "Permission denied" in job.err and "data/deep': overlayfs" in job.err
