"""The routes for images. test_http_routes.py checks them against /openapi.json."""

from harness.images import import_busybox, sh


def names(api):
    return [(image["name"], image["tenant"]) for image in api.get("/v1/images").json["images"]]


def test_a_job_is_committed_at_a_checkpoint_and_its_image_is_used_and_deleted(jobfs, api):
    job = jobfs.create(image=import_busybox(jobfs, Cmd=["cat", "/step"]))
    job.exec(sh("echo 1 > /step"))
    job.exec(sh("echo 2 > /step"))
    made = api.post(f"/v1/jobs/{job.id}/commit", {"name": "team/app:1", "checkpoint": 1},
                    status=201)
    assert made.headers["Location"] == "/v1/images/team/app:1"
    assert made.json == api.get("/v1/images/team%2Fapp:1").json
    assert made.json["config"]["Cmd"] == ["cat", "/step"]
    assert api.post("/v1/jobs/latest/commit", {"name": "app:latest"}).json["name"] == "app"
    assert jobfs.run(sh("cat /step"), image="team/app:1").out == "1\n"
    assert jobfs.run(sh("cat /step"), image="app").out == "2\n"
    api.delete("/v1/images/team/app:1", status=204)
    api.delete("/v1/images/team/app:1", status=404).complains("team/app:1")
    assert names(api) == [("app", "default"), ("busybox", "default")]


def test_a_bad_commit_names_the_field(jobfs, api):
    job = jobfs.run(sh("true"), image=import_busybox(jobfs))
    path = f"/v1/jobs/{job.id}/commit"
    api.post(path, {}, status=400).complains("name: ")
    for name in ["", "-a", "a b", "a\n", "a/../b", "a//b", "a/", "a:", "é", "a" * 256, 1]:
        api.post(path, {"name": name}, status=400).complains("name: ")
    for number in [-1, 1.5, "1", 2 ** 31]:
        api.post(path, {"name": "a", "checkpoint": number}, status=400).complains("checkpoint: ")
    api.post(path, {"name": "a", "checkpoint": 9}, status=404)
    api.post(f"/v1/jobs/{jobfs.run('true').id}/commit", {"name": "a"}, status=400)
    assert names(api) == [("busybox", "default")]


def test_a_tenant_sees_only_its_own_and_shared_images(jobfs, api):
    other = api.as_tenant("other")
    image = import_busybox(jobfs)
    assert names(other) == []
    hidden = other.get("/v1/images/busybox", status=404).text
    assert hidden == other.get("/v1/images/none", status=404).text.replace("none", "busybox")
    other.delete("/v1/images/busybox", status=404)

    jobfs("image", "share", image)
    other.delete("/v1/images/busybox", status=403).complains("shared")
    job = jobfs.run(sh("touch /own"), image=image, tenant="other")
    other.post(f"/v1/jobs/{job.id}/commit", {"name": image})
    assert names(other) == [("busybox", "other"), ("busybox", "default")]
    assert names(api) == [("busybox", "default")]
    jobfs.run(sh("test -e /own"), image=image, tenant="other")
    jobfs.run(sh("test ! -e /own"), image=image)
    other.delete("/v1/images/busybox")
    assert other.get("/v1/images/busybox").json["tenant"] == "default"
