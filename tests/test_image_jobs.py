"""What a job takes from an image, and its root in checkpoints, `--from`, `diff` and `commit`."""

import os

import pytest

from harness import host, write
from harness.images import PATH, directory, file, import_busybox, import_image, sh, symlink
from harness.mcp import Model
from harness.ports import Port

NO_CHANGES = {"added": [], "changed": [], "removed": []}


def root_diff(jobfs, *revisions):
    return jobfs("diff", "--root", "--json", *revisions).json


def test_the_images_configuration_applies_and_a_request_overrides_it(jobfs):
    image = import_busybox(jobfs, directory("srv"), User="app", WorkingDir="/srv",
                           Env=[PATH, "A=image", "B=image"], Entrypoint=["echo", "entry"],
                           Cmd=["cmd"])
    show = sh('echo "$(id -un) $PWD $A $B"')
    assert jobfs.run(show, image=image).out == "app /srv image image\n"
    job = jobfs.run(show, image=image, user="root", workdir="/tmp", env="B=own")
    assert job.out == "root /tmp image own\n"
    assert (job.record["image"], job.record["template"]) == (image, None)

    assert jobfs("run", "--id", "bare", "--image", image).out == "entry cmd\n"
    assert jobfs.job("bare").record["command"] == ["echo", "entry", "cmd"]


def test_an_image_with_no_user_or_directory_runs_as_root_in_the_artifacts(jobfs):
    job = jobfs.run(sh('echo "$(id -u) $PWD"'), image=import_busybox(jobfs))
    assert job.out == "0 /artifacts\n"
    assert root_diff(jobfs, job.id) == NO_CHANGES


def test_bad_requests_name_the_cause(jobfs):
    image = import_busybox(jobfs, file("a-file"))
    jobfs.refuses("nope", "image", image="nope")
    jobfs.refuses("nobody-here", image=image, user="nobody-here")
    jobfs.refuses("User", "ghost", image=import_busybox(jobfs, name="other", User="ghost"))
    jobfs.refuses("root", "image", user="root")
    jobfs.refuses("sandbox:root", "image", user="sandbox:root")
    jobfs.refuses("/a-file", image=image, artifacts_dir="/a-file")
    jobfs.refuses("absolute", artifacts_dir="work")
    for path in "/proc/x", "/", "/tmp", "/sandbox", "/etc":
        jobfs.refuses("sandbox's own", "such as /workspace", image=image, artifacts_dir=path)
    jobfs.refuses("not both", image=image, writable_root=True, read_only_root=True)
    jobfs("run", "--image", image, status=125).complains("Entrypoint", "command")
    jobfs("run", status=125).complains("command is missing")

    plain = jobfs.create()
    plain.exec("true", user="sandbox")
    plain.exec("true", user="1000:1000")
    for user in "root", "1000:0":
        plain.exec("true", 125, user=user).complains("only user", "image")
    jobfs("diff", "--root", plain.id, status=1).complains("no root", "--image")
    jobfs("commit", plain.id, "x", status=1).complains("no image")


def test_each_checkpoint_has_the_root_and_from_brings_it_along(jobfs):
    job = jobfs.create(image=import_busybox(jobfs, file("etc/old", "old")))
    job.exec(sh("echo 1 > /etc/new; echo 1 > kept"))
    job.exec(sh("echo 2 > /etc/new; rm /etc/old; chmod 600 /etc/os-release"))
    assert root_diff(jobfs, job.id + "@1") == {**NO_CHANGES, "added": ["/etc/new"]}
    second = {"added": [], "changed": ["/etc/new", "/etc/os-release"], "removed": ["/etc/old"]}
    assert root_diff(jobfs, job.id + "@2") == second
    assert root_diff(jobfs, job.id + "@1", job.id + "@2") == second
    assert root_diff(jobfs, job.id) == {
        "added": ["/etc/new"], "changed": ["/etc/os-release"], "removed": ["/etc/old"]}
    assert root_diff(jobfs, "--relative", "/etc", job.id + "@1")["added"] == ["new"]

    show = sh("cat /etc/new kept /etc/old 2>/dev/null || true")
    assert jobfs.run(show, **{"from": job.id + "@0"}).out == "old"
    assert jobfs.run(show, **{"from": job.id + "@1"}).out == "1\n1\nold"
    job.finish()
    fork = jobfs.run(sh("echo 3 >> /etc/new"), **{"from": job.id})
    assert fork.record["image"] == "busybox"
    jobfs("rm", job.id)
    jobfs("image", "rm", "busybox")
    jobfs("gc")
    jobfs("stop")
    assert jobfs.run(show, **{"from": fork.id}).out == "2\n3\n1\n"
    assert jobfs.run(show, **{"from": fork.id + "@0"}).out == "2\n1\n"


def test_from_takes_no_other_image_and_can_be_read_only(jobfs):
    image, other = import_busybox(jobfs), import_busybox(jobfs, name="other")
    origin = {"from": jobfs.run(sh("head -c 100000 /dev/zero > /big"), image=image).id}
    jobfs.refuses("its own root", image=other, **origin)
    jobfs.refuses("root_bytes", "--root-bytes", root_bytes="50K", **origin)
    frozen = jobfs.run(sh("wc -c < /big; ! touch /more; ! rm /big"), image=image,
                       read_only_root=True, **origin)
    assert frozen.out == "100000\n"
    assert root_diff(jobfs, frozen.id + "@1") == NO_CHANGES
    assert jobfs.run(sh("rm /big"), **{"from": frozen.id + "@1"}).record["status"] == "success"


def test_a_writable_root_needs_no_image(jobfs):
    job = jobfs.run("mkdir /workspace && echo a > /workspace/a && ! touch /usr/a",
                    writable_root=True)
    assert root_diff(jobfs, job.id)["added"] == ["/workspace/a"]
    assert jobfs.run("cat /workspace/a; echo b > /workspace/a", **{"from": job.id}).out == "a\n"
    jobfs.run("cat /workspace/a && ! touch /b", read_only_root=True, **{"from": job.id})
    jobfs.refuses("its own root", image=import_busybox(jobfs), **{"from": job.id})


def test_the_root_is_held_to_its_own_quota(jobfs):
    job = jobfs.run(sh("head -c 2000000 /dev/zero > a; head -c 2000000 /dev/zero > /a"), 1,
                    image=import_busybox(jobfs), root_bytes="1M")
    assert "quota root_bytes (1 MiB): raise it with --root-bytes" in job.err
    usage = job.record["usage"]
    assert usage["quotas_reached"] == ["root_bytes"]
    assert 0 < usage["root_bytes"] <= 1 << 20 and usage["bytes"] == 2000000


def test_a_crash_keeps_the_root_of_a_finished_command(jobfs):
    job = jobfs.create(image=import_busybox(jobfs))
    job.exec(sh("echo kept > /etc/note"))
    jobfs.crash()
    assert job.ending == ("interrupted", "daemon_lost")
    assert jobfs.run(sh("cat /etc/note"), **{"from": job.id}).out == "kept\n"


def test_a_checkout_in_the_image_gives_a_patch(jobfs):
    image = import_busybox(jobfs, directory("testbed"), file("testbed/main.py", "helo\n"),
                           file("testbed/gone", "x\n"), symlink("testbed/link", "/testbed/main.py"))
    job = jobfs.create(image=image, artifacts_dir="/testbed/", user="app")
    assert job.exec(sh("pwd; sed -i s/helo/hello/ main.py; rm gone")).out == "/testbed\n"
    assert (job.dir / "checkpoints/0/main.py").read_text() == "helo\n"
    assert (job.files / "link").read_text() == "hello\n"
    assert job.record["artifacts_dir"] == "/testbed"
    assert root_diff(jobfs, job.id) == NO_CHANGES

    write("checkout/main.py", "helo\n")
    write("checkout/gone", "x\n")
    patch = jobfs("diff", "--patch", job.id + "@0", job.id).stdout
    host(["git", "-C", "checkout", "apply"], stdin=patch)
    assert os.listdir("checkout") == ["main.py"] and open("checkout/main.py").read() == "hello\n"

    show = sh("cd /testbed; ls; cat main.py")
    assert jobfs.run(show, **{"from": job.id}).out == "link\nmain.py\nhello\n"
    jobfs("commit", job.id, "fixed")
    assert jobfs.run(show, image="fixed").out == "link\nmain.py\nhello\n"
    jobfs("commit", job.id + "@0", "before")
    assert jobfs.run(show, image="before").out == "gone\nlink\nmain.py\nhelo\n"
    jobfs.refuses("max_files", "/testbed", image=image, artifacts_dir="/testbed", max_files=1)
    jobfs("commit", "latest", "partial", status=1).complains("never ran", "/testbed")
    jobfs.refuses("never ran", "/testbed", **{"from": "latest"})


def test_a_fork_that_leaves_the_artifacts_dir_commits_its_root_there(jobfs):
    image = import_busybox(jobfs, directory("app"))
    first = jobfs.run(sh("touch artifact"), image=image, artifacts_dir="/app")
    fork = jobfs.run(sh("touch /app/own"), artifacts_dir="/artifacts", **{"from": first.id})
    assert fork.record["artifacts_dir"] is None
    jobfs("commit", fork.id, "saved")
    assert jobfs.run(sh("ls /app"), image="saved").out == "own\n"


def test_every_command_takes_a_path_in_the_artifacts_dir(jobfs):
    job = jobfs.run("mkdir src; echo a > src/a; echo b > b", artifacts_dir="/work")
    assert jobfs("cat", job.id, "/work/src/a").out == "a\n"
    assert jobfs("diff", "--json", "--relative", "/work/src", job.id).json["added"] == ["a"]
    jobfs("export", job.id, "out", "--include", "/work/src/*")
    assert (os.listdir("out"), os.listdir("out/src")) == (["src"], ["a"])


def test_a_report_links_by_the_artifacts_dir(jobfs):
    job = jobfs.run("echo a > a.txt; echo '[a](/work/a.txt) [b](/home/user/a.txt)' > r.md",
                    artifacts_dir="/work")
    report = jobfs("report", job.id, "/work/r.md", "--out", "out", "--json", status=None).json
    assert [each["reference"] for each in report["unresolved"]] == ["/home/user/a.txt"]


def test_a_server_on_a_low_port_has_a_url(jobfs, api):
    job = jobfs.create(image=import_busybox(jobfs, directory("srv"), file("srv/index.html", "hi")))
    job.exec(["busybox", "httpd", "-p", "80", "-h", "/srv"])
    assert Port.of(api, job, 80).await_server().get("/").body == b"hi"


def test_a_commit_holds_no_variable_or_secret(jobfs):
    jobfs.env["TOKEN"] = "value-of-the-secret"
    job = jobfs.run(sh("echo a > /a"), image=import_busybox(jobfs), env="A=value-of-the-variable",
                    secret="TOKEN@pypi.org", policy="packages")
    jobfs("commit", job.id, "saved")
    assert jobfs.run(sh('cat /a; echo "$A$TOKEN"'), image="saved").out == "a\n\n"
    jobfs("stop")
    host(["grep", "-r", "value-of-the", jobfs.store], status=1)


TEMPLATES = """
templates:
  fixed:
    image: busybox
    user: app
    writable_root: true
    artifacts_dir: /work
    env: {A: template, B: "a, b"}
    limits: {root_bytes: 3MiB}
  as-app: {image: busybox, user: app}
  private: {image: busybox, tenants: [acme]}
"""


def test_a_template_sets_the_root_and_a_request_cant_change_it(jobfs):
    jobfs.configure(TEMPLATES)
    import_busybox(jobfs)
    job = jobfs.create(template="fixed", env="A=own")
    assert job.exec(sh('echo "$(id -un) $PWD $A $B"')).out == "app /work own a, b\n"
    assert (job.record["image"], job.record["template"]) == ("busybox", "fixed")
    assert job.record["policy"]["limits"]["root_bytes"] == 3 << 20
    job.exec(sh("true"), user="app")
    job.exec(sh("true"), 125, user="root").complains("template 'fixed'", "'user'")
    jobfs.refuses("'image'", template="fixed", image=import_image(jobfs, [file("a")]))
    jobfs.refuses("'user'", template="fixed", user="root")
    jobfs.refuses("'writable_root'", template="fixed", read_only_root=True)


def test_the_artifacts_dir_shows_nothing_that_the_operator_hides(jobfs):
    jobfs.configure(TEMPLATES)
    image = import_busybox(jobfs, directory("srv"), file("srv/key", "private", 0o600),
                           directory("opt"), file("opt/a", "public"), symlink("usr/to-opt", "/opt"))
    jobfs.refuses("/srv/key", template="fixed", artifacts_dir="/srv")
    assert jobfs.run(sh("cat a"), template="fixed", artifacts_dir="/opt").out == "public"

    policy = write("usr.yaml", "version: 1\nfilesystem_policy: {read_only: [/usr], "
                               "read_write: [/tmp]}\n")
    jobfs.refuses("policy", "/opt", image=image, policy=policy, artifacts_dir="/opt")
    jobfs.refuses("link", image=image, policy=policy, artifacts_dir="/usr/to-opt")
    jobfs.run(sh("test $PWD = /new"), image=image, policy=policy, artifacts_dir="/new")

    empty = {"from": jobfs.run("true", artifacts_dir="/srv").id + "@0"}
    jobfs.refuses("/srv/key", template="as-app", **empty)
    jobfs.refuses("policy", "/srv", image=image, policy=policy, **empty)


def test_a_template_can_be_for_some_tenants(jobfs):
    jobfs.configure(TEMPLATES)
    jobfs("image", "share", import_busybox(jobfs))
    jobfs.run(sh("true"), template="private", tenant="acme")
    jobfs.refuses("no template 'private'", "found fixed, as-app under", template="private")


def test_a_tenant_cant_put_another_root_under_a_template(jobfs):
    jobfs.configure(TEMPLATES)
    jobfs("image", "share", import_busybox(jobfs))
    acme, show = {"tenant": "acme"}, sh("cat /etc/own 2>/dev/null || true")
    changed = jobfs.run(sh("echo own > /etc/own"), image="busybox", **acme)
    jobfs("commit", changed.id, "busybox")
    assert jobfs.run(show, template="private", **acme).out == ""
    on_own = jobfs.run(show, image="busybox", **acme)
    assert on_own.out == "own\n"
    jobfs.refuses("template 'private'", template="private", **acme, **{"from": on_own.id})

    jobfs.refuses("template 'as-app'", template="as-app", **acme, **{"from": changed.id})
    assert jobfs.run(show, template="private", **acme, **{"from": changed.id}).out == "own\n"
    own = jobfs.run(show, template="as-app", **acme)
    jobfs.run(show, template="as-app", **acme, **{"from": own.id})


@pytest.mark.parametrize("text, words", [
    ("{image: a, rootfs: /srv/a}", ["not both"]),
    ("{rootfs: /srv/a, writable_root: true}", ["read-only"]),
    ("{env: [A=1]}", ["env"]),
    ("{artifacts_dir: /dev}", ["sandbox's own"]),
    ("{tenants: [a/b]}", ["tenant"]),
])
def test_a_bad_template_is_refused(jobfs, text, words):
    jobfs.configure(f"templates: {{t: {text}}}\n")
    jobfs("ls", status=1).complains("config.yaml:1:", *words)


def test_the_api_takes_the_same_fields(jobfs, api):
    body = {"id": "j", "image": import_busybox(jobfs), "user": "app", "artifacts_dir": "/w",
            "writable_root": False, "limits": {"root_bytes": "1M"}}
    assert api.post("/v1/jobs", body).json["image"] == "busybox"
    script = sh('echo "$(id -un) $PWD"; ! touch /home/app/a')
    assert api.post("/v1/jobs/j/exec", {"command": script}).json["stdout"] == "app /w\n"
    as_root = api.post("/v1/jobs/j/exec", {"command": ["id", "-u"], "user": "root"})
    assert as_root.json["stdout"] == "0\n"
    api.as_tenant("other").post("/v1/jobs", {"image": "busybox"}, status="4xx").complains("image")


def test_the_api_says_why_seeding_failed(jobfs, api):
    image = import_busybox(jobfs, directory("app"), file("app/a"), file("app/b"))
    for path, cause in ("/app", "max_files"), ("/app/a", "/app/a"):
        body = {"image": image, "artifacts_dir": path, "limits": {"max_files": 1}}
        api.post("/v1/jobs", body, status=None)
        assert cause in jobfs("show", "--json", "latest").json["error"]


def test_a_model_works_in_the_artifacts_dir_of_an_image(jobfs):
    image = import_busybox(jobfs, directory("app"), file("app/a.txt", "seed\n"))
    with Model(jobfs, "--image", image, "--artifacts-dir", "/app") as model:
        created = model("create")
        assert [created[key] for key in ("image", "artifactsDir", "workingDirectory")] == [
            image, "/app", "/app"]
        assert model.run("cat a.txt; echo more >> a.txt; echo b > /etc/b")["stdout"] == "seed\n"
        model("kill")
        assert "seed\nmore\n" in model.texts("files_read", path="/app/a.txt")[-1]
        model("create", sandboxId=created["sandboxId"])
        assert model.run("cat a.txt /etc/b")["stdout"] == "seed\nmore\nb\n"
        model("kill")
