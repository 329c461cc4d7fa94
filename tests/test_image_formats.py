"""What `image import` reads, and what it refuses: formats, platforms, digests and limits."""

import gzip
import io
import json
import os
import socket
import tarfile

import pytest

from harness import KIB, MIB, host, noise, read, sha256, write
from harness.images import (
    ARCHITECTURE, MEDIA_TYPE, Layout, busybox, compress, configuration, directory, entry, file,
    hard_link, layout_of, opaque, sh, symlink, to_tar, whiteout)

ONE = [file("which", "one")]
TWO = [file("which", "two")]


def imported(jobfs, source, *options, **popen):
    """Imports a source, and returns the entries of its export: name -> (TarInfo, content)."""
    __tracebackhide__ = True
    jobfs("image", "import", *options, source, "it", **popen)
    with tarfile.open(fileobj=io.BytesIO(jobfs("image", "export", "it", "-").stdout)) as archive:
        [image] = json.load(archive.extractfile("manifest.json"))
        with tarfile.open(fileobj=archive.extractfile(image["Layers"][0])) as layer:
            return {info.name: (info, layer.extractfile(info).read() if info.isreg() else None)
                    for info in layer if info.name != "."}


def contents(jobfs, source, *options, **popen):
    """The regular files of an imported source."""
    __tracebackhide__ = True
    found = imported(jobfs, source, *options, **popen)
    return {name: content for name, (info, content) in found.items() if info.isreg()}


def refused(jobfs, source, *words, options=()):
    __tracebackhide__ = True
    if isinstance(source, Layout):
        source = source.write_archive("bad.tar")
    elif isinstance(source, bytes):
        source = write("bad.tar", source)
    jobfs("image", "import", *options, source, "bad", status=1).complains(source, *words)
    assert "bad" not in [image["name"] for image in jobfs("image", "ls", "--json").json["images"]]


def docker_entries(*layers, tag="registry.example/app:1", **config):
    """As `docker save` wrote them before version 25: a repeated layer is a link to the first."""
    tars = [to_tar(layer) for layer in layers]
    text = json.dumps(configuration(tars, **config)).encode()
    names = [f"{sha256(tag.encode() + bytes([at]))}/layer.tar" for at in range(len(tars))]
    item = {"Config": sha256(text) + ".json", "RepoTags": [tag], "Layers": names}
    return item, [file(item["Config"], text)] + [
        symlink(name, "../" + names[tars.index(tar)]) if tar in tars[:at] else file(name, tar)
        for at, (name, tar) in enumerate(zip(names, tars))]


def docker_archive(*images):
    return to_tar([each for _, entries in images for each in entries]
                  + [file("manifest.json", json.dumps([item for item, _ in images]))])


def blob_name(descriptor):
    return "blobs/" + descriptor["digest"].replace(":", "/")


def edited(change, compression="gzip", layer=ONE):
    """A layout whose manifest and configuration were passed to change(layout, manifest, config)."""
    layout = Layout()
    manifest = json.loads(layout.files[blob_name(layout.image(layer, compression=compression))])
    config = json.loads(layout.files[blob_name(manifest["config"])])
    change(layout, manifest, config)
    manifest["config"] = layout.blob("config.v1+json", config)
    return layout.add(layout.blob("manifest.v1+json", manifest))


def test_every_packaging_of_an_image_gives_the_same_files(jobfs):
    expected = {"a": noise(KIB) * 300}
    layers = [file("a", "old"), file("b", "gone")], [whiteout("b")], [file("a", expected["a"])]
    for compression in "gzip", "zstd", None:
        layout = layout_of(*layers, compression=compression)
        assert contents(jobfs, layout.write_archive("oci.tar")) == expected
    assert contents(jobfs, layout.write_directory("layout")) == expected
    write("docker.tar", docker_archive(docker_entries(*layers, layers[0], *layers[1:])))
    write("flat.tar", to_tar(layers[2]))
    host("mkdir docker; tar -C docker -xf docker.tar; tar -C layout -cf dotted.tar .")
    host("rm layout/oci-layout; tar -C layout -cf unmarked.tar .")
    for source in "docker.tar", "docker", "dotted.tar", "flat.tar", "layout", "unmarked.tar":
        assert contents(jobfs, source) == expected
    for source, program in [("oci.tar", "zstd"), ("docker.tar", "gzip"), ("docker.tar", "xz -0"),
                            ("flat.tar", "gzip"), ("flat.tar", "bzip2 -1")]:
        host(f"{program} < {source} > packed")
        assert contents(jobfs, "packed") == expected
    for source in "docker.tar", "packed":
        assert contents(jobfs, "-", stdin=read(source)) == expected


def test_layers_as_other_programs_write_them(jobfs):
    tar = to_tar(ONE)
    in_members = gzip.compress(tar[:700]) + gzip.compress(tar[700:]) + bytes(100)
    skippable_frame = b"\x50\x2a\x4d\x18\x04\x00\x00\x00meta"
    for blob in in_members, compress(tar, "zstd") + skippable_frame:
        layout = edited(
            lambda it, manifest, _: manifest.update(layers=[it.blob("layer.v1.tar", blob)]))
        assert contents(jobfs, layout.write_archive("it.tar")) == {"which": b"one"}
    unpadded = tar[:512 + len("one")]
    layout = layout_of(b"", unpadded, bytes(1024))
    assert contents(jobfs, layout.write_archive("it.tar")) == {"which": b"one"}
    refused(jobfs, layout_of(unpadded[:-1]), "layer 1 of 1", "'which'", "runcated")
    assert imported(jobfs, layout_of().write_archive("it.tar")) == {}


def test_sha512_digests(jobfs):
    def use_sha512(layout, manifest, config):
        digest = "sha512:" + host(["sha512sum"], stdin=to_tar(ONE)).out.split()[0]
        manifest["layers"][0]["digest"] = digest
        layout.files[blob_name(manifest["layers"][0])] = to_tar(ONE)
    assert contents(jobfs, edited(use_sha512, None).write_archive("it.tar")) == {"which": b"one"}


def test_the_image_for_this_machine_is_chosen(jobfs):
    layout = Layout()
    ours, newer, attestation = layout.image(ONE), layout.image(TWO), layout.image([file("x")])
    newer["platform"]["variant"] = "v3"
    attestation["platform"] = {"os": "unknown", "architecture": "unknown"}
    absent = {**layout.image(TWO, architecture="mips"), "digest": "sha256:" + "0" * 64}
    unlabelled = layout.image(TWO, architecture="sparc")
    del unlabelled["platform"]
    signature = layout.blob("manifest.v1+json", {"config": layout.blob("empty", {}), "layers": []})
    cosigned = layout.blob("manifest.v1+json", {"config": layout.blob("config.v1+json", {}),
                                                "layers": [layout.blob("signing+json", {})]})
    unknown = layout.blob("xml", b"<x/>")
    choices = [attestation, absent, unlabelled, signature, cosigned, unknown, newer, ours]
    layout.add(layout.index(layout.index(*choices)))
    assert contents(jobfs, layout.write_archive("it.tar")) == {"which": b"one"}
    layout.manifests.clear()
    for choice in choices:
        layout.add(choice)
    assert contents(jobfs, layout.write_archive("it.tar")) == {"which": b"one"}

    layout.manifests.clear()
    layout.add(layout.index(attestation, layout.image(TWO, architecture="mips"), unlabelled))
    refused(jobfs, layout, "for linux/mips, linux/sparc,", f"--platform linux/{ARCHITECTURE}")
    refused(jobfs, docker_archive(docker_entries(ONE, architecture="mips")), "linux/mips")
    refused(jobfs, edited(lambda _, __, config: config.update(os="windows")), "for windows/")
    layout.manifests.clear()
    refused(jobfs, layout.add(signature), "no container image")


def test_an_architecture_may_have_the_name_that_uname_gives(jobfs):
    layout = layout_of(ONE, architecture=os.uname().machine)
    assert contents(jobfs, layout.write_archive("it.tar")) == {"which": b"one"}


def test_an_index_that_lists_more_platforms_than_were_saved(jobfs):
    layout = Layout()
    ours, newer, mips, sparc = layout.image(ONE), layout.image(TWO), *(
        layout.image(ONE, architecture=name) for name in ["mips", "sparc"])
    newer["platform"]["variant"] = "v3"
    layout.add(layout.index(ours, newer, mips, sparc))
    del layout.files[blob_name(ours)], layout.files[blob_name(mips)]
    assert contents(jobfs, layout.write_archive("it.tar")) == {"which": b"two"}
    del layout.files[blob_name(newer)]
    for source in layout, layout.write_directory("layout"):
        refused(jobfs, source, "built for linux/sparc, but", f"--platform linux/{ARCHITECTURE}")


def test_ref_chooses_among_several_images(jobfs):
    names = ["registry.example/app:1", "registry.example/other:latest"]
    layout = Layout()
    layout.add(layout.image(ONE), names[0]).add(layout.image(TWO), names[1])
    docker = docker_archive(docker_entries(ONE, tag=names[0]), docker_entries(TWO, tag=names[1]))
    for source in layout.write_archive("oci.tar"), write("docker.tar", docker):
        refused(jobfs, source, "several images", "--ref", *names)
        refused(jobfs, source, "no image named 'pp:1'", *names, options=["--ref", "pp:1"])
        for ref, which in (names[0], b"one"), ("app:1", b"one"), ("other", b"two"):
            assert contents(jobfs, source, "--ref", ref) == {"which": which}
    twice = layout_of(ONE)
    twice.add(twice.manifests[0], "again")
    assert contents(jobfs, twice.write_archive("it.tar")) == {"which": b"one"}
    refused(jobfs, to_tar(ONE), "leave out --ref", options=["--ref", "x"])


@pytest.mark.parametrize("compression", ["gzip", "zstd", None])
def test_damage_to_any_blob_is_noticed(jobfs, compression):
    layout = layout_of([file("a", noise(4 * KIB))], compression=compression)
    for name, content in list(layout.files.items()):
        if not name.startswith("blobs/"):
            continue
        for at in 0, len(content) // 3, len(content) - 1:
            layout.files[name] = content[:at] + bytes([content[at] ^ 1]) + content[at + 1:]
            refused(jobfs, layout, "digest", name[-64:], "again")
        layout.files[name] = content[:-1]
        refused(jobfs, layout, name[-64:], "again")
        del layout.files[name]
        refused(jobfs, layout, "has no file", name)
        layout.files[name] = content


def test_a_manifest_that_does_not_fit_its_image(jobfs):
    def layer(**fields):
        return edited(lambda _, manifest, __: manifest["layers"][0].update(fields))

    def diff_ids(*ids, compression="gzip"):
        return edited(lambda _, __, config: config["rootfs"].update(diff_ids=ids), compression)

    wrong = "sha256:" + "1" * 64
    item, (config, _) = docker_entries(ONE)
    for source, *words in [
        (diff_ids(wrong), "diff_id", wrong), (diff_ids(wrong, compression=None), "diff_id"),
        (diff_ids(), "another number of diff_ids"), (layer(size=1), "size should be 1"),
        (layer(digest="sha256:../../oci-layout"), "no sha256 or sha512 digest"),
        (layer(digest="md5:" + "0" * 32), "no sha256"), (layer(digest=7), "no sha256"),
        (layer(mediaType=MEDIA_TYPE + "layer.v1.tar+gzip+encrypted"), "decrypt it"),
        (edited(lambda _, manifest, __: manifest.update(fsLayers=[])), "schema 1"),
        (layout_of(b"text" * 200), "layer 1 of 1", "not a tar file"),
        (docker_archive((item, [config, file(item["Layers"][0], to_tar(TWO))])), "diff_id"),
        (docker_archive((item, [file(item["Config"], "{}")])), "digest", item["Config"]),
        (docker_archive((item, [config, symlink(item["Layers"][0], "layer.tar")])), "has no file"),
        (to_tar([file("oci-layout"), file("index.json", "{")]), "'index.json' is not JSON"),
    ]:
        refused(jobfs, source, *words)


def test_the_files_of_an_image_are_not_taken_for_a_root(jobfs):
    _, entries = docker_entries(ONE)
    layout_of(ONE).write_directory("outer/inner")
    write("damaged.tar", to_tar([*entries, file("manifest.json", "[{")]))
    host("""tar -C outer -czf outer.tgz inner; mkdir cut; cp -r outer/inner/blobs cut
            tar -C cut -cf cut.tar .; mkdir damaged; tar -C damaged -xf damaged.tar""")
    for source in "outer", "outer.tgz":
        refused(jobfs, source, "in the directory 'inner'")
    for source in "cut", "cut.tar", "damaged", "damaged.tar", to_tar(entries[:1]):
        refused(jobfs, source, "no valid index.json or manifest.json")
    write("outer/server")
    assert "inner/index.json" in contents(jobfs, "outer")


def test_a_root_that_was_packed_with_its_directory_gets_a_warning(jobfs):
    host("mkdir -p outer/root/bin outer/root/etc; tar -C outer -cf root.tar root")
    for source in "outer", "root.tar":
        assert "all its files are in '/root'" in jobfs("image", "import", source, "it").err
    write("outer/rootless")
    assert "all its files" not in jobfs("image", "import", "outer", "it").err


def test_a_file_that_is_damaged_or_no_image(jobfs):
    flat = to_tar([file("a", noise(100 * KIB))])
    packed = gzip.compress(flat)
    archive = read(layout_of(flat).write_archive("whole.tar"))
    os.mkdir("nothing")
    for source, reason in [
        (b"", "not a tar file"), (noise(MIB), "not a tar file"), (bytes(10240), "it is empty"),
        (flat[:50000], "runcated"), (packed[:50000], "runcated"), (packed[:-4], "runcated"),
        (packed[:50000] + b"flip" + packed[50004:], "incorrect data check"),
        (compress(flat, "zstd")[:50000], "runcated"), (archive[:50000], "runcated"),
        ("nothing", "it is empty"), ("/dev/zero", "a device"),
    ]:
        refused(jobfs, source, reason)


def test_the_limits_of_an_image(jobfs):
    giant, _ = file("zeros", size=1 << 40)
    os.truncate(write("root/lastlog"), 1 << 40)
    deep = Layout()
    descriptor = deep.image(ONE)
    for _ in range(9):
        descriptor = deep.index(descriptor)
    wide = Layout()
    wide.add(wide.index(*[wide.index(*[wide.index()] * 40)] * 40))
    for source, reason in [
        (layout_of(giant.tobuf() + bytes(KIB)), "the limit for one of its size"),
        (gzip.compress(giant.tobuf() + bytes(KIB)), "the limit for one of its size"),
        ("root", "the limit for any image"),
        (layout_of(*[b""] * 501), "more than 500 layers"),
        (deep.add(descriptor), "nested deeper than 8"), (wide, "more than 1000 manifests"),
        (layout_of(ONE, Env=["A=" + "a" * 4 * MIB]), "larger than 4"),
        (layout_of([file("d/" * 256 + "a")]), "deeper than 256"),
        (layout_of([file(("d" * 250 + "/") * 16 + "a")]), "longer than 4000"),
        (layout_of([file("n" * 256)]), "File name too long"),
        (layout_of([symlink("a", "t" * 4096)]), "target is longer"),
        (layout_of([symlink(".", "/")]), "would replace a directory"),
        (layout_of([file("a/.wh...")]), "whiteout that names no file"),
    ]:
        refused(jobfs, source, reason)
    assert contents(jobfs, layout_of(*[ONE] * 500).write_directory("many")) == {"which": b"one"}


@pytest.mark.parametrize("format", [tarfile.PAX_FORMAT, tarfile.GNU_FORMAT], ids=["pax", "gnu"])
def test_names_keep_their_bytes_and_stay_inside(jobfs, format):
    names = ["e\u0301", "\u00e9", "\udcff", "n" * 255, "new\nline", "back\\slash", ".wh.flat"]
    tar = to_tar([*(file(name) for name in names[:-1]), symlink("link", "\udcfe/" + "t" * 200),
                  file("../../up"), file("/a/./b/../absolute")], format)
    found = imported(jobfs, write("flat.tar", tar))
    assert sorted(found) == sorted([*names[:-1], "link", "up", "a", "a/absolute"])
    assert found["link"][0].linkname == "\udcfe/" + "t" * 200
    jobfs("image", "import", write("flat.tar", to_tar([file(names[-1])])), "flat")
    jobfs("image", "export", "flat", "out.tar", status=1).complains("'/.wh.flat'", "rename it")
    assert not os.path.exists("out.tar")


def test_only_a_users_own_attributes_are_kept_and_no_device(jobfs):
    xattrs = {"user.kept": "1", "user.overlay.opaque": "y", "trusted.overlay.opaque": "y",
              "user.jobfs.sha256": "0", "security.capability": "x"}
    layout = layout_of(
        [file("replaced"), file("o/gone"), file("d/stays")],
        [directory("d", xattrs=xattrs), file("f", xattrs={"user.kept": "2"}), opaque("o"),
         *(entry(name, tarfile.CHRTYPE) for name in ["dev/null", "replaced"]),
         hard_link("disk", "dev/null")])
    said = jobfs("image", "import", layout.write_archive("it.tar"), "it").err
    assert "devices and sockets are left out: '/replaced' and 1 more" in said
    assert "file capabilities are left out: '/d'" in said
    found = imported(jobfs, "it.tar")
    assert sorted(set(found) - {"dev"}) == ["d", "d/stays", "f", "o"]
    assert [{key: value for key, value in found[name][0].pax_headers.items() if "xattr" in key}
            for name in "df"] == [{"SCHILY.xattr.user.kept": value} for value in "12"]


def test_attributes_keep_their_names_through_an_export(jobfs):
    """The long name needs a pax record too, and the values take records' sizes past 100 bytes."""
    xattrs = {"user.a b": "", "user.100%": "\0=\n", "user.%41": "x", "user.é": "y" * 1000,
              **{f"user.{size}": "z" * size for size in range(70, 80)}}
    long = "n" * 200
    layout = layout_of([file("a", "odd size"), directory("d", xattrs=xattrs),
                        file("f", "one", xattrs=xattrs), file(long, "two", xattrs=xattrs)])
    jobfs("image", "import", layout.write_archive("it.tar"), "first")
    jobfs("image", "export", "first", "out.tar")
    found = imported(jobfs, "out.tar")
    assert [found[name][1] for name in ["a", "f", long]] == [b"odd size", b"one", b"two"]
    for name in "d", "f", long:
        assert {key.removeprefix("SCHILY.xattr."): value
                for key, value in found[name][0].pax_headers.items() if "xattr" in key} == xattrs

    layer = [file("f")]
    layer[0][0].pax_headers = {"LIBARCHIVE.xattr.user.a%3Db": "eA"}
    jobfs("image", "import", layout_of(layer).write_archive("equals.tar"), "equals")
    jobfs("image", "export", "equals", "no.tar", status=1).complains("'user.a=b' of '/f'")


def test_characters_that_jansson_refuses_are_replaced_in_a_configuration(jobfs):
    layout = layout_of(ONE, Labels={"a\0": "b\0", "half": "\ud83d", "text": "\\u0000"})
    assert "U+FFFD" in jobfs("image", "import", layout.write_archive("it.tar"), "it").err
    jobfs("image", "export", "it", "out.tar")
    assert "U+FFFD" not in jobfs("image", "import", "out.tar", "again").err
    assert jobfs("image", "show", "--json", "again").json["config"]["Labels"] == {
        "a\ufffd": "b\ufffd", "half": "\ufffd", "text": "\\u0000"}


def test_sparse_files(jobfs):
    os.mkdir("root")
    with open("root/holes", "wb") as holes:
        for offset in 300 * KIB, 2 * MIB:
            os.pwrite(holes.fileno(), b"data", offset)
        holes.truncate(3 * MIB)
    host("tar -C root -cSf gnu.tar holes; tar -C root --format=pax -cSf pax.tar holes")
    for source in "gnu.tar", "pax.tar", "root":
        assert contents(jobfs, source) == {"holes": read("root/holes")}


def test_a_directory(jobfs, tmp):
    write("secret", "secret")
    with tarfile.open(write("root.tar", to_tar(busybox()))) as tar:
        tar.extractall("root")
    write("root/x/setuid", "1", mode=0o4750)
    write("root/manifest.json", '{"name": "of a web page"}')
    write("root/index.json", '{"manifests": []}')
    os.link("root/x/setuid", "root/x/twin")
    os.utime("root/x/setuid", ns=(0, 1234567890_500000000))
    os.symlink(tmp / "secret", "root/x/link")
    os.mkfifo("root/x/fifo", 0o600)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("root/x/socket")
    host("tar -C root -czf root.tgz manifest.json x/link")
    assert set(imported(jobfs, "root.tgz")) == {"manifest.json", "x", "x/link"}

    found = imported(jobfs, "root")
    first = found["x/setuid"][0]
    assert (first.mode, first.uid, first.gid, first.mtime) == (0o4750, 0, 0, 1234567890.5)
    job = jobfs.run(sh("cd /x; stat -c '%n %A %h' *; readlink link; ! cat link"), image="it")
    assert job.out.splitlines() == [
        "fifo prw------- 1", "link lrwxrwxrwx 1", "setuid -rwsr-x--- 2", "twin -rwsr-x--- 2",
        str(tmp / "secret")]


@pytest.mark.rootless_only
def test_a_directory_with_a_file_that_the_caller_may_not_read(jobfs):
    write("root/etc/shadow", mode=0)
    refused(jobfs, "root", "'etc/shadow'", "you may not read it")


@pytest.mark.root_only
@pytest.mark.parametrize("is_directory", [True, False], ids=["directory", "file"])
def test_a_mount_in_a_directory_is_left_out(jobfs, tmp, is_directory):
    for parent in "host", "root":
        write(f"{parent}/point/file" if is_directory else f"{parent}/point")
    write("root/kept")
    host(["timeout", "20", "mount", "--bind", tmp / "host/point", tmp / "root/point"])
    try:
        assert "is left out: '/point'" in jobfs("image", "import", "root", "it").err
        assert sorted(imported(jobfs, "root")) == ["kept"] + ["point"] * is_directory
    finally:
        host(["timeout", "20", "umount", tmp / "root/point"])


def test_only_a_pipe_or_a_compressed_archive_needs_a_temporary_copy(jobfs, tmp):
    archive = layout_of(ONE).write_archive("oci.tar")
    jobfs("status")
    jobfs.env["TMPDIR"] = str(tmp / "missing")
    jobfs("image", "import", archive, "it")
    jobfs("image", "import", write("flat.tgz", gzip.compress(to_tar(ONE))), "it")
    refused(jobfs, gzip.compress(read(archive)), tmp / "missing", "set TMPDIR")
    jobfs("image", "export", "it", "out.tar", status=1).complains("set TMPDIR")
    os.mkdir(tmp / "missing")
    assert contents(jobfs, "-", stdin=gzip.compress(read(archive))) == {"which": b"one"}
    assert os.listdir(tmp / "missing") == []
