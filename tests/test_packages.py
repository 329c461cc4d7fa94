"""Installing software in a Debian image: apt, dpkg, pip and npm, from servers on loopback."""

import contextlib
import os
import re
from pathlib import Path

import pytest

from harness import machine, read, write
from harness.images import DEBIAN, import_debian
from harness.job_events import data_of
from harness.mocks.apt import apt_repository, build_package, sources_list
from harness.mocks.registries import npm_registry, python_index

IS_ROOT = os.getuid() == 0
SUDOER = "sandbox" if IS_ROOT else "root"  # with one id, sudo works for root alone
NODE = Path("/usr/local/lib/jobfs-tests")  # from tools/setup; it brings its own libraries
INSTALL = "DEBIAN_FRONTEND=noninteractive apt-get install -y"

ADDS_A_SERVICE = """
useradd --system --create-home --home-dir /var/lib/service service
cp /usr/bin/id /usr/bin/service-id
chown service:service /usr/bin/service-id
chmod 6755 /usr/bin/service-id
runuser -u service -- touch /var/lib/service/state
"""


@pytest.fixture
def debian(jobfs):
    return import_debian(jobfs)


@pytest.fixture
def own_ports():
    """Lets root's mocks listen on ports 80 and 443, which the ready policy names."""
    with machine.loopback_only() if IS_ROOT else contextlib.nullcontext():
        yield


def debs(*names):
    return [path for name in names for path in DEBIAN.glob(f"debs/{name}_*.deb")]


def denials(job):
    return data_of(job.events, "network.denied")


def use_mirror(job, mirror):
    job.exec(f"echo '{sources_list(mirror)}' | sudo tee /etc/apt/sources.list")


def output_of(done):
    """Of an installer that ran with no warning."""
    assert not re.search(r"^(W:|E:|dpkg: warning|sudo:)", done.out + done.err, re.MULTILINE)
    return done.out


@pytest.mark.kernel
def test_a_package_is_installed_committed_and_used(own_ports, jobfs, network, debian):
    mirror = network.serve("deb.debian.org", apt_repository(*debs("jq", "libjq1", "libonig5")),
                           tls=False, port=80 if IS_ROOT else 0)
    policy = "packages" if IS_ROOT else network.policy(mirror.endpoint(access="read-only"))
    setup = jobfs.create(image=debian, policy=policy)
    use_mirror(setup, mirror)
    installed = setup.exec(["sh", "-c", "apt-get update && apt-get install -y jq"])
    assert "Setting up jq" in output_of(installed)
    assert denials(setup) == []
    jobfs("commit", setup.id, "tools")

    job = jobfs.run(["sh", "-c", "jq . /inputs/data.json > /artifacts/out.json"], image="tools",
                    input=write("data.json", '{"a":1}'))
    assert read(job.files / "out.json") == b'{\n  "a": 1\n}\n'
    assert (setup.dir / "root/usr/bin/jq").is_file()
    jobfs.run(["jq", "--version"], status=127, image=debian)


def test_sudo_installs_packages_that_add_users_and_set_id_bits(jobfs, network, debian):
    service = build_package("service", {"usr/bin/greet": "echo hello"}, ADDS_A_SERVICE)
    mirror = network.serve("mirror.test", apt_repository(
        service, *debs("cron", "cron-daemon-common", "sensible-utils")))
    job = jobfs.create(image=debian, user=SUDOER,
                       policy=network.policy(mirror.endpoint(access="read-only")))
    use_mirror(job, mirror)
    output_of(job.exec(f"sudo apt-get update; sudo {INSTALL} cron service"))
    assert denials(job) == []
    jobfs("commit", job.id, "served")

    later = jobfs.create(image="served", user=SUDOER)
    for each in job, later:
        assert each.exec("greet; getent passwd service | cut -d: -f6").out.split() == [
            "hello", "/var/lib/service"]
        assert each.exec("stat -c %a /usr/bin/{crontab,service-id}").out == "2755\n6755\n"
        if IS_ROOT:
            assert each.exec("""
                service-id -un; service-id -gn; stat -c %U /var/lib/service/state
                echo '@daily true' | crontab; crontab -l
            """).out == "service\n" * 3 + "@daily true\n"

    later.exec("sudo dpkg --purge cron service; test ! -e /usr/bin/crontab -a ! -e /usr/bin/greet")
    assert later.exec("sudo dpkg --audit").out == ""


def test_sudo_and_the_certificates_are_upgraded_and_each_job_has_its_ca(jobfs, network, debian):
    mirror = network.serve("mirror.test", apt_repository(
        *debs("ca-certificates", "openssl", "sudo")))
    options = {"user": SUDOER, "policy": network.policy(mirror.endpoint(access="read-only"))}
    refresh = "sudo apt-get update --error-on=any"
    first = jobfs.create(image=debian, **options)
    use_mirror(first, mirror)
    security = "/usr/lib/jvm/new/lib/security"
    first.exec(["sudo", "mkdir", "-p", security])
    output_of(first.exec(f"{refresh}; sudo {INSTALL} --reinstall ca-certificates sudo; {refresh}"))
    first.exec(["cmp", "/.ca/cacerts", f"{security}/jssecacerts"])

    bundle = "cafile='/etc/ssl/certs/ca-certificates.crt'"

    def check_stores(job, stores=(bundle, "capath='/etc/ssl/certs'")):
        for store in stores:
            job.exec(["env", "-i", "python3", "-c",
                      "import ssl, urllib.request as request\n"
                      f"request.urlopen('{mirror.url}/debian/dists/bookworm/Release', "
                      f"context=ssl.create_default_context({store}))"])

    check_stores(first)
    first.finish()
    jobfs("commit", first.id, "certified")
    later = jobfs.create(image="certified", user=SUDOER)
    later.exec("test -s /etc/ssl/certs/ca-certificates.crt")
    jobfs("policy", "set", later.id, options["policy"])
    check_stores(later, [bundle])
    for job in (jobfs.create(image="certified", **options),
                jobfs.create(**{"from": first.id}, **options)):
        check_stores(job)
        output_of(job.exec("sudo update-ca-certificates"))
        check_stores(job)


def test_pip_installs_with_and_without_sudo(jobfs, network, debian):
    index = network.serve("index.test", python_index)
    [wheel] = Path("/usr/share/python-wheels").glob("pip-*.whl")
    install = (f"python3 /inputs/{wheel.name}/pip install -q --break-system-packages "
               f"--index-url {index.url}/simple greeting")
    job = jobfs.run(f"""
        {install} --target /tmp/site; PYTHONPATH=/tmp/site python3 -m greeting
        sudo {install}; python3 -m greeting
    """, image=debian, user=SUDOER, input=wheel,
                    policy=network.policy(index.endpoint(access="read-only")))
    assert (job.out, denials(job)) == ("hello from a wheel\n" * 2, [])
    assert list(job.dir.glob("root/usr/local/lib/python3*/dist-packages/greeting.py"))


@pytest.mark.skipif(not NODE.exists(), reason="tools/setup needs micromamba to install Node")
def test_npm_installs_with_and_without_sudo(jobfs, network, debian):
    registry = network.serve("npm.test", npm_registry)
    install = f"npm install --registry {registry.url} --no-audit --no-update-notifier"
    job = jobfs.run(f"""
        sudo ln -s {NODE}/bin/{{node,npm}} /usr/local/bin
        {install} @mock/greeting >&2; node node_modules/@mock/greeting
        sudo {install} --global --prefix /usr @mock/greeting >&2
        node /usr/lib/node_modules/@mock/greeting
    """, image=debian, user=SUDOER, ro=NODE, policy=network.policy(
        registry.endpoint(access="read-only", allow_encoded_slash=True)))
    assert (job.out, denials(job)) == ("hello from npm\n" * 2, [])


@pytest.mark.root_only
def test_the_ready_policy_only_reads_the_distributions_archives(own_ports, jobfs, network):
    names = ["deb.debian.org", "security.debian.org", "archive.debian.org", "archive.ubuntu.com",
             "security.ubuntu.com", "ports.ubuntu.com", "old-releases.ubuntu.com",
             "dl-cdn.alpinelinux.org"]
    servers = [network.serve(names[0], tls=False, port=80),
               network.serve(names[0], tls=network.authority.issue(*names), port=443)]
    network.configure(network={"hosts": dict.fromkeys(names, "127.0.0.1")})
    urls = "{http,https}://{" + ",".join(names) + "}/a"
    job = jobfs.create(policy="packages")
    for method, status in ("GET", "200"), ("POST", "403"):
        fetch = ["curl", "-sS", "-X", method, "-o", "/dev/null", "-w", "%{http_code} ", urls]
        assert job.exec(fetch).out.split() == [status] * 2 * len(names)
    assert [server.seen for server in servers] == [["GET /a"] * len(names)] * 2
