"""`jobfs report`: a job's Markdown and its figures, as files that stand alone and do nothing."""

import base64
import json
import os
import re
from html.parser import HTMLParser

import pytest

from harness import MIB, python, read, snapshot, write
from harness.artifacts import png, publish, put

SVG = b'<svg xmlns="http://www.w3.org/2000/svg"><script>alert(1)</script></svg>'
TAGS = set("""html head meta style title body h1 h2 h3 p a img em strong del code pre br sub sup
              ul ol li input blockquote hr table thead tbody tr th td section""".split())
ATTRIBUTES = set("""charset http-equiv name content id href download src alt title class align type
                    checked disabled start aria-label data-footnotes data-footnote-ref
                    data-footnote-backref""".split())


class Page(HTMLParser):
    """Fails on anything that could run or load."""

    def __init__(self, path):
        super().__init__()
        self.figures, self.links, self.downloads, self.ids, self.text = [], [], {}, [], ""
        self.html = read(path).decode()
        self.feed(self.html)
        assert self.html.index("default-src 'none'; img-src data:;") < self.html.index("<title>")

    def handle_starttag(self, tag, attributes):
        found = dict(attributes)
        assert tag in TAGS and set(found) <= ATTRIBUTES
        self.ids += [found["id"]] if "id" in found else []
        if tag == "img":
            kind, data = re.fullmatch(r"data:(image/[a-z+]+);base64,(.*)", found["src"]).groups()
            self.figures.append((found["alt"], kind, base64.b64decode(data, validate=True)))
        elif "download" in found:
            data = found["href"].removeprefix("data:application/octet-stream;base64,")
            self.downloads[found["download"]] = base64.b64decode(data, validate=True)
        elif "href" in found:
            assert re.match(r"https?://|mailto:|#|report_files/[^/]+$", found["href"])
            self.links.append(found["href"])

    def handle_data(self, data):
        self.text += data


def job_of(jobfs, files, **options):
    """The files may be too large for a command line."""
    for path, content in files.items():
        write(jobfs.tmp / "given" / path, content)
    return jobfs.run("cp -r /inputs/given/. .", input=jobfs.tmp / "given", **options)


def render(jobfs, job, path="report.md", out="out"):
    result = jobfs("report", job.id, path, "--out", out, "--json").json
    unresolved = {each["reference"]: each["reason"] for each in result["unresolved"]}
    return Page(result["html"]), read(result["markdown"]).decode(), unresolved


def refer_by_id():
    publish({"charts/a.png": png(1)})
    chart = os.getxattr("charts/a.png", "user.jobfs.artifact_id").decode()
    put({"report.md": f"# Spending\n\n![](artifact://{chart})\n\n[All rows](artifact://t.csv)\n",
         "t.csv": "a,b\n1,2\n", "unused.png": png(2),
         "manifest.json": json.dumps({"artifacts": [
             {"path": "charts/a.png", "title": "By quarter", "caption": "In <b>euros</b>\n"}]})})


def test_a_report_stands_alone_after_a_restart(jobfs):
    job = jobfs.run(refer_by_id)
    jobfs("stop")
    done = jobfs("report", "latest", "report.md", "--out", "out")
    assert (done.out, done.err) == ("out/report.md\nout/report.html\n", "")
    jobfs("rm", job.id)

    page = Page("out/report.html")
    assert page.figures == [("By quarter", "image/png", png(1))]
    assert page.downloads == {"t.csv": b"a,b\n1,2\n"}
    assert "<title>Spending</title>" in page.html and "In <b>euros</b>" in page.text
    assert re.findall(r"\]\((.*?)\)", read("out/report.md").decode()) == [
        "report_files/a.png", "report_files/t.csv"]
    assert sorted(os.listdir("out/report_files")) == ["a.png", "t.csv"]
    assert read("out/report_files/a.png") == png(1)


def test_each_way_to_name_a_figure(jobfs):
    files = {"a.png": png(0), "doc/a.png": png(1), "deep/er/only.png": png(2), "x/A.png": png(3),
             "doc/my chart é.png": png(4), "doc/100%20.png": png(5), ".$(x)`\n.png": png(6),
             "v.svg": SVG, "photo.jpg": png(7), "c (1).png": png(8)}
    ways = {
        "![](a.png)": "doc/a.png", "![](./a.png?v=2#top)": "doc/a.png", "![](../a.png)": "a.png",
        "![](/artifacts/a.png)": "a.png", "![](sandbox:/artifacts/x/A.png)": "x/A.png",
        "![](file:///artifacts/a.png)": "a.png", "![](deep/er/only.png)": "deep/er/only.png",
        "![](artifact://a.png)": "a.png", "![](ARTIFACT://only.png)": "deep/er/only.png",
        "![](artifact://doc/a.png)": "doc/a.png", "![](100%20.png)": "doc/100%20.png",
        "![](<my chart é.png>)": "doc/my chart é.png", "![](../v.svg)": "v.svg",
        "![](my%20chart%20%C3%A9.png)": "doc/my chart é.png", "![](../photo.jpg)": "photo.jpg",
        "![](my chart é.png)": "doc/my chart é.png", "a ![b](artifact://c (1).png).": "c (1).png",
        "![](../.%24%28x%29%60%0A.png)": ".$(x)`\n.png",
        "![x][r]\n\n[r]: artifact://only.png": "deep/er/only.png",
        "| a |\n|---|\n| ![](a.png) |": "doc/a.png",
        "<p align=center>\n  <IMG width=9 data-src='no' SRC='a.png'>\n</p>": "doc/a.png",
        'See <img alt="src=no" src=../a.png> here': "a.png",
        "<details><summary>More</summary>\n![](a.png)\n</details>": "doc/a.png",
    }
    job = job_of(jobfs, {**files, "doc/report.md": "\n\n".join(ways)})
    page, markdown, unresolved = render(jobfs, job, "doc/report.md")
    assert unresolved == {}
    expected = [files[path] for path in ways.values()]
    assert [content for _, _, content in page.figures] == expected
    assert [read(f"out/{url}") for url in re.findall(r"!\[.*?\]\((.*?)\)", markdown)] == expected
    assert {kind for _, kind, _ in page.figures} == {"image/png", "image/svg+xml"}
    names = os.listdir("out/report_files")
    assert len({name.lower() for name in names}) == len(files)
    assert all(re.fullmatch(r"\w[\w.+-]*", name) for name in names)


def test_front_matter_is_no_heading(jobfs):
    texts = {"lf.md": "---\nauthor: Ann\n---\n# Sales\n", "rules.md": "---\n\n# Sales\n---\n",
             "cr.md": "---\rauthor: Ann\r---\r# Sales\r",
             "spaces.md": "--- \nauthor: Ann \n--- \t\n# Sales \n",
             "crlf.md": "\ufeff---\r\nauthor: Ann\r\n---\r\n# Sales\r\n"}
    job = job_of(jobfs, texts)
    for path, text in texts.items():
        page, _, _ = render(jobfs, job, path)
        assert "<title>Sales</title>" in page.html and page.ids == ["sales"]
        assert ("author: Ann" in page.text) == ("author" in text)


def test_what_cannot_be_resolved_is_listed_and_never_read(jobfs, tmp):
    secret = write(tmp / "secret.png", png(9))
    other = jobfs.run(python(put, {"theirs.png": png(9)}))
    reasons = {
        "gone.png": "no such", "artifact://art_" + "0" * 32: "no such", "link.png": "no such",
        "artifact://" + other.artifacts["theirs.png"]["artifact_id"]: "no such",
        f"../../{other.id}/artifacts/theirs.png": "outside", str(secret): "outside",
        f"file://{secret}": "outside", "%2e%2e/job.json": "no such", "artifact://": "no such",
        "fake.png": "rejected", "artifact://twin.png": "several", "huge.bin": "pass 1 GiB",
        "http://127.0.0.1:1/a.png": "network", "//127.0.0.1:1/a.png": "network",
        "data:image/svg+xml;base64,AAAA": "kind of URL",
    }
    write("given/report.md", "".join(f"![]({target})\n" for target in reasons))
    job = jobfs.run(f"""cp /inputs/given/* .; ln -s {secret} link.png; echo '<html>' > fake.png
                        mkdir a b; echo | tee a/twin.png b/twin.png; truncate -s 1025M huge.bin""",
                    input="given")
    page, markdown, unresolved = render(jobfs, job)
    assert list(unresolved) == list(reasons)
    assert [target for target in reasons if reasons[target] not in unresolved[target]] == []
    assert page.figures == [] and page.links == ["http://127.0.0.1:1/a.png"]
    assert "[unresolved: gone.png]" in page.text and "![" not in markdown
    assert sorted(os.listdir("out")) == ["report.html", "report.md"]
    lines = jobfs("report", job.id, "report.md", "--out", "out").err.splitlines()
    assert len(lines) == len(reasons)
    assert lines[2] == "jobfs: report.md:3: unresolved 'link.png': the job has no such artifact"


ACTIVE = r"""
# </title><script>alert(1)</script>

<script src="http://127.0.0.1:1/a.js"></script>

<div onclick="alert(1)"><iframe src="a.html"></iframe><meta http-equiv="refresh" content="0"></div>

<br>
\<script>alert(2)\</script> &lt;img src=http://127.0.0.1:1/b&gt;

<sup>
\<img src=x onerror=alert(3)>

<style>@import "http://127.0.0.1:1/c.css";</style>

<img src="a.png" onerror="alert(4)"> <svg onload="alert(5)"> <a href="javascript:alert(6)">x</a>

[a](javascript:alert(7)) [b](JaVa&#9;Script:x) [c](data:text/html,x) <vbscript:x> [page](a.html)

[http://a\>\<script\>](http://a\>\<script\>) ![ src="jobfs-embed:0](a.png '" onload="x')

 src="jobfs-embed:0" ![](jobfs-embed:0) [![](http://127.0.0.1:1/badge)](https://example.org)

```{=html}
<script>alert(8)</script>
```
"""


def test_nothing_in_a_report_runs_or_loads(jobfs):
    script = b"<html><script>alert(9)</script>"
    job = job_of(jobfs, {"report.md": ACTIVE, "a.png": png(), "a.html": script})
    page, markdown, _ = render(jobfs, job)
    assert [content for _, _, content in page.figures] == [png(), png()]
    assert page.downloads == {"a.html": script}
    assert "<script>alert(2)</script>" in page.text
    prose = re.sub(r"(?ms)^``` text\n.*?^```$", "", markdown)
    assert set(re.findall(r"(?<!\\)<(?!http://)[^ >]*", prose)) <= {"<br", "<sup"}
    assert all(re.match("https?://|report_files/", url)
               for url in re.findall(r"(?<!\\)\]\((\S*)", prose))


def test_html_that_markdown_cannot_escape_is_refused(jobfs):
    job = job_of(jobfs, {"report.md": "`a`<!-- -->``x` <script>``"
                                      " b[^<i/onclick=x>]\n\n[^<i/onclick=x>]: a note\n"})
    jobfs("report", job.id, "report.md", "--out", "out", status=1).complains("harmless")
    assert not os.path.exists("out")


PROSE = """\
# Über: one

[Up](#über-one), [mail](mailto:a@example.org), www.example.org and artifact://t.csv.
10<sup>6</sup> of List<T>, about ~5 or ~6, ~~not~~ <b>this</b>[^w]. <a href="t.csv">Rows</a>

| Name | Sum |
|:--|--:|
| a<br>b `c\\|d` | 1 |

- [x] done
- [ ] open

1. `![](in-code.png)`

```python
print("![](in-code.png)")
```

![inline](data:image/png;base64,AAAA) ![A table](t.csv)

[^w]: A note.
"""


def test_ordinary_markdown_is_kept_however_it_was_saved(jobfs):
    job = job_of(jobfs, {"report.md": PROSE, "t.csv": "a\n",
                         "dos/report.md": "\ufeff" + PROSE.replace("\n", "\r\n")})
    page, markdown, unresolved = render(jobfs, job)
    assert unresolved == {} and page.downloads == {"t.csv": b"a\n"}
    assert "über-one" in page.ids
    for part in ["10<sup>6</sup> of List&lt;T&gt;, about ~5 or ~6, <del>not</del> this",
                 '<td align="left">a<br>b <code>c|d</code></td>', 'checked=""', "A note.",
                 '<code class="language-python">', ">Rows</a>", ">A table</a>", ">t.csv</a>."]:
        assert part in page.html
    assert render(jobfs, job, "dos/report.md", "dos")[1] == markdown

    again = jobfs.run("cp -r /inputs/out/. .", input="out")
    assert render(jobfs, again, out="again")[0].html == page.html


PLAIN = "# Tests\n\n- a ok ![](a.png)\n- docs\n\n```\n2 passed\n```\n\n![](a.png)\n"
COLOURED = ("\x1b]0;title\a\x1b[1m# Tests\x1b(B\x1b[m\n\n- a \x1b[38;5;2mok\x1b[0m ![](a.png)\n"
            "- \x1b]8;;file:///a\x1b\\docs\x1b]8;;\x1b\\\n\n"
            "```\n\x1b[32m2 passed\x1b[0m\x1b[K\n```\n\n![](a.png)\n")


def test_colour_codes_and_end_of_file_marks_are_dropped(jobfs):
    entry = {"path": "a.png", "title": "\x1b[1mChart\x1b[0m", "caption": "\x1b[31mRed\x1b[0m"}
    texts = {"plain/r.md": PLAIN, "coloured/r.md": COLOURED, "dos/r.md": PLAIN + "\x1a",
             "padded/r.md": PLAIN + "\0" * 200, "edited/r.md": PLAIN + "\x1a\x1a\r\n"}
    job = job_of(jobfs, {**texts, "a.png": png(),
                         "manifest.json": json.dumps({"artifacts": [entry]})})
    results = [render(jobfs, job, path, os.path.dirname(path)) for path in texts]
    assert len({(page.html, markdown) for page, markdown, _ in results}) == 1
    assert results[0][0].figures[0][0] == "Chart" and "<em>Red</em>" in results[0][0].html


def test_other_control_characters_cost_only_themselves(jobfs, api):
    text = "# a\0b&#27;c\n\nd\be\x9bf\x7f `g\x01` \x1b]h\n\n&#27;\\<script>\n"
    job = job_of(jobfs, {"report.md": text})
    page, markdown, _ = render(jobfs, job)
    url = job.artifacts["report.md"]["content_url"].replace("/content", "/rendered")
    served = api.get(url).json
    assert served["title"] == "a\ufffdb\ufffdc" and served["html"] in page.html
    assert "d?e?f? g? ?]h\n?<script>" in page.text.replace("\ufffd", "?")
    assert not re.search(r"[\0-\t\v-\x1f\x7f-\x9f]|(?<!\\)<script", markdown)


def test_a_nul_beside_a_byte_that_is_not_utf8_costs_no_report(jobfs):
    job = job_of(jobfs, {"report.md": b"# Results\n\nThe tool printed \xff\0 and ended.\n"})
    assert "printed \ufffd\ufffd and ended." in render(jobfs, job)[0].text


@pytest.mark.parametrize("text, words", [
    (b"a" * (8 * MIB + 1), "limit of 8 MiB"), ("# A".encode("utf-16"), "UTF-16"),
    (("Результаты\n" * 20).encode("utf-16"), "UTF-16"),
    ("# A".encode("utf-16-le"), "UTF-16"), (png(), "binary"),
    (">" * 101 + " a", "100 levels"), ("[a](b)\n\n" * 10001, "10000 references"),
], ids=["size", "encoding", "cyrillic", "unmarked", "binary", "depth", "references"])
def test_a_report_past_a_limit_is_refused(jobfs, text, words):
    job = job_of(jobfs, {"report.md": text})
    jobfs("report", job.id, "report.md", "--out", "out", status=1).complains("report.md", words)
    assert not os.path.exists("out")


def test_no_file_is_replaced_and_a_failure_leaves_nothing(jobfs, tmp):
    job = job_of(jobfs, {"report.md": b"caf\xe9 ![](a.png)", "a.png": png()})
    jobfs("report", job.id, "report.md", status=2).complains("--out")
    jobfs("report", job.id, "other.md", "--out", "out", status=1).complains("other.md", "no such")
    jobfs("report", "nobody", "report.md", "--out", "out", status=1).complains("no job")

    write("out/report.html", "mine")
    os.makedirs("linked")
    os.symlink(tmp / "out", "linked/report_files")
    before = snapshot("out")
    assert "already exists" in jobfs("report", job.id, "report.md", "--out", "out", status=1).err
    jobfs("report", job.id, "report.md", "--out", "linked", status=1)
    assert snapshot("out") == before

    for _ in range(2):
        assert "aren't UTF-8" in jobfs("report", job.id, "report.md", "--out", "new/er").err
    assert sorted(snapshot("new/er")) == [
        "report.html", "report.md", "report_files", "report_files/a.png"]


def hold_a_figure_open():
    publish({"report.md": "![](open.png) [big](big.bin)", "big.bin": bytes(9 * MIB)})
    with open("open.png", "wb", buffering=0) as file:
        file.write(png())
        print("ready")
        input()


def test_a_running_job_and_a_large_file(jobfs):
    job = jobfs.start(hold_a_figure_open).expect("ready")
    page, _, unresolved = render(jobfs, job)
    assert unresolved == {"open.png": "it is still being written"}
    assert page.links == ["report_files/big.bin"]
    assert read("out/report_files/big.bin") == bytes(9 * MIB)
    job.send().wait()
    assert render(jobfs, job, out="later")[0].figures == [("open.png", "image/png", png())]
