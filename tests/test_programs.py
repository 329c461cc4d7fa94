"""Real programs simply work, under the default policy."""

import zipfile

import pytest

from harness import host, read, write

POOLS = """
import concurrent.futures, multiprocessing, sys
from multiprocessing import shared_memory

if __name__ == "__main__":
    context = multiprocessing.get_context(sys.argv[1])
    with concurrent.futures.ProcessPoolExecutor(2, context) as pool:
        print(sum(pool.map(abs, range(-10, 0))))
    shared_memory.SharedMemory(create=True, size=4096).unlink()
"""

ASYNCIO = """
import asyncio

async def echo(reader, writer):
    writer.write(await reader.readline())

async def main():
    server = await asyncio.start_server(echo, "127.0.0.1", 0)
    reader, writer = await asyncio.open_connection("localhost", server.sockets[0].getsockname()[1])
    child = await asyncio.create_subprocess_exec("echo", "hello", stdout=asyncio.subprocess.PIPE)
    writer.write((await child.communicate())[0])
    print(await asyncio.to_thread(bytes.decode, await reader.readline()), end="")

asyncio.run(main())
"""

THREADS_IN_C = """
#include <pthread.h>
#include <stdio.h>
static void *greet(void *text) { puts(text); return NULL; }
int main(void) {
    pthread_t thread;
    return pthread_create(&thread, NULL, greet, "built") || pthread_join(thread, NULL);
}
"""

NODE = """
const {Worker} = require("worker_threads");
const echoed = require("child_process").execSync("echo child");
new Worker("require('worker_threads').parentPort.postMessage('worker')", {eval: true})
    .on("message", text => require("fs").promises.writeFile("out.txt", echoed + text));
"""

TWO_WRITERS = """
import os, sqlite3

def connect():
    return sqlite3.connect("data.db", timeout=60, isolation_level=None)

database = connect()
database.executescript("pragma journal_mode = wal; create table rows (pid)")
database.close()
child = os.fork()
database = connect()
for _ in range(30):
    database.execute("insert into rows values (?)", [os.getpid()])
database.close()
if child:
    assert os.wait()[1] == 0
"""


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_python_multiprocessing(jobfs, method):
    job = jobfs.run(["python3", "/inputs/pools.py", method], input=write("pools.py", POOLS))
    assert job.out == "55\n"


def test_python_multiprocessing_under_a_policy_that_omits_dev_shm(jobfs):
    policy = write("policy.yaml", "version: 1\nfilesystem_policy: {read_only: [/usr, /etc]}\n")
    assert jobfs.run(["python3", "-c", POOLS, "fork"], policy=policy).out == "55\n"


def test_python_asyncio(jobfs):
    assert jobfs.run(["python3", "-c", ASYNCIO]).out == "hello\n"


def test_python_finds_what_it_expects_of_a_system(jobfs):
    job = jobfs.run(["python3", "-c", """if True:
        import getpass, os, pty, socket, ssl, sys, tempfile, uuid
        socket.gethostbyname(socket.gethostname()), ssl.create_default_context(), uuid.uuid4()
        pty.openpty(), tempfile.TemporaryFile(), os.cpu_count()
        print(getpass.getuser(), sys.getfilesystemencoding())
    """])
    assert job.out == "sandbox utf-8\n"


def test_the_user_has_a_name_a_group_and_a_home(jobfs):
    job = jobfs.run("whoami; id -gn; echo ~sandbox; mkdir ~/.cache; touch a; stat -c %U:%G a ~")
    assert job.out.split() == ["sandbox", "sandbox", "/sandbox", *2 * ["sandbox:sandbox"]]


def test_gcc_and_make(jobfs):
    job = jobfs.run("cat > hello.c; make -s hello LDFLAGS=-pthread; ./hello",
                    stdin=THREADS_IN_C.encode())
    assert job.out == host([job.files / "hello"]).out == "built\n"


def test_git(jobfs):
    job = jobfs.run("""
        git config --global user.email someone@example.com
        git init -q first; cd first
        seq 1000 > numbers; git add .; git commit -qm 'Count'
        git clone -q . ../second; cd ../second
        git gc -q; git fsck --strict; git status --porcelain; git log --format=%s
    """)
    assert job.out == "Count\n"
    assert set(job.statuses.values()) == {"available"}


def test_node(jobfs):
    assert read(jobfs.run(["node", "-e", NODE]).files / "out.txt") == b"child\nworker"


def test_bash_and_the_usual_tools(jobfs):
    job = jobfs.run("""
        diff <(seq 3) <(printf '1\\n2\\n3\\n')
        awk '{ print $2 }' <<< 'one two' > /dev/stdout
        echo three | cat /dev/stdin; echo unseen > /dev/null; echo aside > /dev/stderr
        mkdir a; head -c 100000 /dev/urandom > a/file; ln -s file a/link
        cp -a a b; tar czf b.tar.gz b; rm -r b; tar xf b.tar.gz; diff -r a b
        mv b /tmp; mv /tmp/b c; diff -r a c
    """, quiet=True)
    assert (job.out, job.err) == ("two\nthree\n", "aside\n")


def test_sqlite_from_two_processes(jobfs):
    job = jobfs.run(["python3", "-c", TWO_WRITERS])
    host(["cp", "-r", "--no-preserve=mode", job.files, "copy"])
    query = "pragma integrity_check; select count(*), count(distinct pid) from rows"
    assert host(["sqlite3", "copy/data.db", query]).out == "ok\n60|2\n"


def test_a_zip_that_is_written_with_seeks(jobfs):
    job = jobfs.run("seq 100000 > /tmp/numbers; python3 -m zipfile -c out.zip /tmp/numbers")
    assert zipfile.ZipFile(job.files / "out.zip").read("numbers") == host("seq 100000").stdout


def test_a_users_own_venv_and_project(jobfs, tmp):
    host("python3 -m venv --without-pip venv")
    [packages] = tmp.glob("venv/lib/python*/site-packages")
    write(packages / "installed.py", "ANSWER = 42\n")
    write("project/main.py", "import installed\nopen('answer', 'w').write(str(installed.ANSWER))\n")
    job = jobfs.run([tmp / "venv/bin/python", tmp / "project/main.py"], ro=["venv", "project"])
    assert read(job.files / "answer") == b"42"


def test_a_venv_made_in_the_job(jobfs):
    job = jobfs.run("python3 -m venv --without-pip v; v/bin/python -",
                    stdin=b"import sys; print(sys.prefix)")
    assert job.out == "/artifacts/v\n"
