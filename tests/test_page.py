"""The page, in Chromium. Every test also fails on an error in the console."""

import csv
import io
import itertools
import json
import zlib

import pytest
from selenium.webdriver import Keys

from harness import KIB, STAGE, write
from harness.browser import Page, chromium
from harness.images import import_busybox
from harness.ports import SITE, Port, start_site

NAMES, STATUS = ".card .name", ".job-heading .badge"
FOCUS = "document.activeElement.textContent"
EXCERPTS = "file-excerpt", "shadowRoot.textContent"
XSS = "<img src=x onerror=document.title=1>"


@pytest.fixture(scope="module")
def driver():
    with chromium() as started:
        yield started


@pytest.fixture
def signed_out(driver, api):
    page = Page(driver, api.url).resize(1200, 800).prefer("light")
    yield page
    assert page.leave() == []


@pytest.fixture
def page(signed_out, api):
    signed_out.driver.get(api.sign_in_url())
    return signed_out.shows("h1", ["Jobs"])


def svg(width, inside=""):
    return f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="9">{inside}</svg>'


def put(job, files):
    for path, content in files.items():
        job.exec(["sh", "-c", 'mkdir -p -- "$(dirname -- "$0")"; cat > "$0"', path],
                 stdin=content.encode() if isinstance(content, str) else content)


def link_to(job, path):
    return f"#/jobs/{job.id}/files/{job.artifacts[path]['artifact_id']}"


def card_of(job, path):
    return f".card[data-key={job.artifacts[path]['artifact_id']}]"


def rows(page):
    return page.each(".data tr", "children") + ".map(row => [...row].map(e => e.textContent))"


def test_a_chart_appears_live_and_outlasts_the_sandbox_and_the_daemon(jobfs, api, page):
    page.says(".empty", "No jobs yet")
    job = jobfs.create(input=STAGE / "docs/examples")
    page.open(f"#/jobs/{job.id}").says(".empty", "No files yet")
    command = job.start("""
        compare() { python3 /inputs/examples/compare.py "$@"; }
        compare table /inputs/examples/spending.csv; compare chart; read -r
        compare report /inputs/examples/spending.csv""")
    page.shows(".card img", [720], "naturalWidth").shows(STATUS, ["Running"])
    command.send().wait()
    page.says(".card", "Spending by quarter")
    with page.new_tab(card_of(job, "chart.png") + " [target]"):
        page.becomes("document.contentType", "image/png").shows("img", [720], "naturalWidth")
    with page.new_tab(card_of(job, "quarters.csv") + " [target]"):
        page.shows(".data th", ["quarter", "Alder", "Birch"])

    # The open page mends itself, and what it shows then is what a new one shows.
    page.allowed_errors += ["net::ERR_", "503", "/favicon.ico"]
    page.shows(NAMES, ["chart.png", "manifest.json", "quarters.csv", "report.md"])
    jobfs("stop")
    page.says("#outage", "Trying again")
    api.serve_again()
    page.shows("#outage", [""]).shows(STATUS, ["Interrupted"])
    assert ("sandbox.cleanup", "succeeded") in [(e["type"], e["data"].get("status"))
                                                for e in job.events]
    cards = page.evaluate(page.each(".card", "outerHTML"))
    page.reload().shows(".card", cards, "outerHTML").shows(".card img", [720], "naturalWidth")
    page.click("[href$=report]").shows(".markdown img", [720], "naturalWidth")
    page.shows(".markdown h1", ["Spending of Alder and Birch"])
    page.click(".markdown a[href]").shows(".file-heading h2", ["Quarterly totals"])


def test_signing_in_and_out_keeps_the_place(jobfs, api, signed_out):
    page, job = signed_out, jobfs.create()
    page.allowed_errors += ["401", "404", "ERR_INCOMPLETE_CHUNKED_ENCODING"]
    page.open("signin?ticket=stale").says(".warning", "used, or has expired")
    page.open(f"#/jobs/{job.id}/logs").shows("h1", ["Sign in"])
    page.press("wrong", Keys.ENTER).says(".warning", "key")
    page.reload().shows("h1", ["Sign in"]).press(api.key, Keys.ENTER)
    page.shows(".log h2", ["stdout", "stderr"])
    assert page.evaluate("[document.cookie, localStorage.length]") == ["", 0]
    api.revoke()
    page.shows("h1", ["Sign in"])

    # The link, in another tab, signs this one in too.
    first = page.driver.current_window_handle
    page.driver.switch_to.new_window("tab")
    page.driver.get(api.sign_in_url())
    page.shows(".jobs .name", [job.id]).driver.switch_to.window(first)
    page.shows(".log h2", ["stdout", "stderr"])
    for place, words in [("jobs/none", "No such job"), ("jobs/../x", "No such page"),
                         (f"jobs/{job.id}/files/art_{'0' * 32}", "No such file")]:
        page.open(f"#/{place}").shows(".empty h2", [words])
    page.click("#account button").shows("h1", ["Sign in"]).reload().shows("h1", ["Sign in"])


def test_cards_follow_what_events_report_and_what_they_do_not(jobfs, page):
    job = jobfs.create()
    put(job, {"a.svg": svg(30), "gone.txt": "x"})
    # More tabs than a browser has connections to one host.
    for _ in range(6):
        page.open(f"#/jobs/{job.id}").shows(NAMES, ["a.svg", "gone.txt"])
        page.driver.switch_to.new_window("tab")
    page.open(f"#/jobs/{job.id}").shows(".card img", [30], "naturalWidth")
    page.becomes(page.each(*EXCERPTS), ["x"])
    put(job, {"a.svg": svg(40), "gone.txt": XSS})
    page.shows(".card img", [40], "naturalWidth").becomes(page.each(*EXCERPTS), [XSS])

    page.driver.switch_to.window(page.driver.window_handles[0])
    page.resize(1200, 800).shows(".card img", [40], "naturalWidth")
    page.becomes(page.each(*EXCERPTS), [XSS])
    writer = job.start("rm gone.txt; echo no > fake.png; exec 3> open.log; echo x >&3; read -r")
    page.shows(".card .badge", ["Available", "Rejected", "Pending"])
    job.exec("rm fake.png")
    page.shows(NAMES, ["a.svg", "open.log"])

    page.click("[data-action=Cancel]").press(Keys.ENTER).shows("dialog", [False], "open")
    assert job.record["status"] == "running"
    page.becomes(FOCUS, "Cancel").press(Keys.ENTER, Keys.TAB, Keys.ENTER)
    page.shows(STATUS, ["Interrupted"]).shows(".card .badge", ["Available", "Incomplete"])
    page.shows("[data-action=Cancel], dialog[open]", [])
    assert job.ending == ("interrupted", "cancelled")
    writer.wait(status=None)


def test_the_page_names_the_jobs_image(jobfs, page):
    job = jobfs.create(image=import_busybox(jobfs))
    page.open(f"#/jobs/{job.id}").shows("[data-key=Image] dd", ["busybox"])


def test_latest_stays_the_job_that_it_was(jobfs, page):
    first = jobfs.create()
    page.open("#/jobs/latest/logs").shows("h1", [first.id])
    assert page.evaluate("location.hash") == f"#/jobs/{first.id}/logs"
    page.click("[data-action=Cancel]")
    second = jobfs.create()
    page.click("dialog .danger").shows(STATUS, ["Interrupted"]).shows("h1", [first.id])
    assert second.record["status"] == "running"


def test_many_files_make_a_small_document_that_keeps_focus_and_scroll(jobfs, page):
    def write_files(letter, count):
        return f"for n in $(seq -w {count}); do echo > {letter}$n; done"

    job = jobfs.create()
    writer = job.start(write_files("m", 2000))
    page.open(f"#/jobs/{job.id}")  # so that the listing and the stream overlap
    writer.wait()
    page.shows(".tabs .count", ["2,000"]).shows(NAMES, [f"m{n:04}" for n in range(1, 61)])
    assert page.evaluate("document.querySelectorAll('*').length") < 2000

    page.press("/", Keys.TAB * 3, Keys.DOWN * 5, Keys.RIGHT).becomes(FOCUS, "m0022")
    # A row's height isn't whole, but the window scrolls by whole pixels. Each of the small steps
    # adds a row, so rounding errors that added up would pass one pixel.
    top = "document.activeElement.getBoundingClientRect().top"
    is_in_place = f"Math.abs({top} - {page.evaluate(top)}) < 1"
    assert page.evaluate("scrollY") > 0
    for letter, count, total in [("d", 4, "2,004"), ("c", 4, "2,008"), ("b", 4, "2,012"),
                                 ("a", 98, "2,110")]:
        job.exec(write_files(letter, count))
        page.shows(".tabs .count", [total]).becomes(FOCUS, "m0022").becomes(is_in_place)
    shown = page.evaluate(page.each(NAMES))
    page.press(Keys.ENTER).shows(".file-heading h2", ["m0022"]).press(Keys.ESCAPE)
    page.becomes(FOCUS, "m0022").becomes(is_in_place).reload().shows(NAMES, shown)

    page.shows(".tabs .count", ["2,110"]).click("[data-action=Last]")
    page.says(".pager", "2,101–2,110 of 2,110 files").becomes(FOCUS, "m1991")
    page.press("/", "M199").shows(NAMES, [f"m199{n}" for n in range(10)])
    page.press("x").says(".empty", "No file matches")


def test_what_a_job_says_stays_text_and_fits_a_phone(jobfs, api, page):
    long, script = "w" * 200, "<script>document.title=1</script>"
    job = jobfs.create(label=[f"trap={XSS}", f"long={long}"])
    names = [XSS, "\"'&amp;\n.txt", "bill\u202efdp.exe", "a\u200b\u2028\U000e0041", " ",
             f"{long}/{long}"]
    put(job, {
        **dict.fromkeys(names, XSS), "page.html": f"<!DOCTYPE html>{script}{XSS}",
        "shape.svg": svg(30, script), "wide.csv": f"{XSS},{long}\n1,2\n",
        "manifest.json": json.dumps({"version": 1, "artifacts": [
            {"path": "shape.svg", "title": XSS, "caption": script + long}, {"path": XSS, XSS: 1},
        ]}),
        "report.md": f"# Outage\n\n{script}\n\n[a](javascript:alert(1)) [b](https://b.example) "
                     f"![c](https://c.example/c.png) <iframe src=/></iframe> [up](#outage) {long}"
                     f"\n\n![](shape.svg)\n\n|{long}|\n|-|\n|x\u202e|\n",
    })
    job.exec(["printf", "%s",
              f"\x1b]0;title\a\x1b[2J\x1b[1;31m{XSS}\x1b[0m\n10%\r100%\r\n\b{long}"])
    job.finish()

    tab = f"#/jobs/{job.id}/"
    page.resize(320, 700).prefer("dark")
    for place, selector, words in [
        ("#/?q=onerror", ".label", XSS),
        (tab + "files", NAMES, "bill<U+202E>fdp.exe"),
        (tab + "files", NAMES, "\"'&amp;\\n.txt"),
        (tab + "files", NAMES, "a<U+200B><U+2028><U+E0041>"),
        (tab + "files", NAMES, "<U+0020>"),
        (tab + "files", ".subtitle", XSS),
        (link_to(job, XSS), ".source", XSS),
        (link_to(job, names[-1]), ".source", XSS),
        (link_to(job, "page.html"), ".source", script),
        (link_to(job, "shape.svg"), ".file:has(.picture img)", script),
        (link_to(job, "wide.csv"), ".data th", XSS),
        (tab + "logs", ".log pre", f"{XSS}\n100%\n<U+0008>w"),
        (tab + "logs", ".ansi-1.bold", XSS),
        (tab + "timeline", ".timeline:has(.changes)", XSS),
        (tab + "policy", ".pairs", job.record["policy_hash"]),
        (tab + "report", ".markdown td", "x<U+202E>"),
        (tab + "report", ".markdown", script),
    ]:
        page.open(place).says(selector, words)
        page.shows("main :is(script, iframe, [onerror], [src=x], [style])", [])
        assert page.evaluate("document.title").endswith("jobfs")
        page.shows("html", [page.evaluate("document.documentElement.clientWidth")], "scrollWidth")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(15, 17, 21)"
    page.shows(".markdown [href]", ["https://b.example", "https://c.example/c.png", tab + "report"],
               "getAttribute('href')").shows(".markdown [id]", [])
    page.click(".markdown [data-to]").becomes("document.activeElement.dataset.anchor", "outage")
    loaded = page.evaluate("performance.getEntriesByType('resource').map(entry => entry.name)")
    assert loaded and all(url.startswith(api.url + "/") for url in loaded)

    # Sent straight to a job's page or SVG, the browser saves it and stays where it is.
    page.devtools("Browser.setDownloadBehavior", behavior="deny")
    for path in "page.html", "shape.svg":
        page.driver.get(api.url + job.artifacts[path]["content_url"])
        page.says(".markdown", script)


def test_markdown_would_be_harmless_even_if_the_daemon_let_anything_through(jobfs, page):
    job = jobfs.run("echo text > report.md")
    page.allowed_errors += ["inline event handler"]  # said on parsing one, though none could run
    html = (f'<p onclick="x()" id="outage" class="button">kept</p>{XSS}<script>x()</script>'
            '<a href=" javascript:x()">a</a><a href="//b.example">b</a><img src="/v1/session">'
            '<svg onload="x()"></svg><form><input type="image" src="x"></form><iframe></iframe>')
    page.evaluate(f"""(real => window.fetch = (url, options) => url.endsWith('/rendered')
        ? Response.json({json.dumps({"html": html, "unresolved": []})})
        : real(url, options))(fetch)""")
    page.open(f"#/jobs/{job.id}/report").says(".markdown", "kept")
    assert set(page.evaluate(page.each(".markdown *", "cloneNode().outerHTML"))) == {
        '<p data-anchor="outage"></p>', "<span></span>", '<input type="checkbox" disabled="">'}


def test_each_kind_of_file_has_its_preview(jobfs, page):
    table = [["name", "note", "n"], ["Zoë", 'a, "b";\nc', "1,5"], ["", "", "2"]]
    text = 'name{0}note{0}n\nZoë{0}"a, ""b"";\nc"{0}"1,5"\n\n{0}{0}2\n'
    tables = {
        "plain.csv": text.format(",").encode(),
        "excel.CSV": text.format(";").replace("\n", "\r\n").encode("utf-8-sig"),
        "legacy.csv": ("sep=;\n" + text.format(";")).rstrip().encode("cp1252"),
        "unicode.csv": text.format("\t").encode("utf-16"),
        "tabs.tsv": text.format("\t").encode(),
    }
    others = {
        "commas.csv": ("a;b\n1,5;2,5\n", ".data td", "2,5"),
        "long.csv": ("a,b\n" + "1,2\n" * 100_000, ".note", "The first 500 rows"),
        "big.json": ('\ufeff{"b":[12345678901234567890,{}],"1":"]"}', ".source",
                     '{\n  "b": [\n    12345678901234567890,\n    {}\n  ],\n  "1": "]"\n}'),
        "broken.json": ('{"a": [', ".source", '{"a": ['),
        "long.txt": ("é line\n" * 64 * KIB, ".note", "the first 256 KiB of 512 KiB"),
        "notes.md": ("- [x] *done* ![](a.png)", ".preview:has(:checked):has(em) .warning", "a.png"),
        "table.md": ("a|b\n-|-\n" + "1|2\n" * 7000, ".note", "only the start"),
        "empty.txt": ("", ".empty", "is empty"),
        "packed.z": (zlib.compress(b"x"), ".empty", "No preview"),
        "damaged.gif": (b"GIF89a\1\0\1\0", ".empty", "may be damaged"),
        "fake.png": ("text", ".warning", "Rejected: "),
    }
    files = {**tables, **{path: row[0] for path, row in others.items()}, "paper.pdf": "%PDF-1.4\n"}
    for path, content in files.items():
        write(f"files/{path}", content)
    job = jobfs.run("cp /inputs/files/* .", input="files")

    page.open(f"#/jobs/{job.id}/files?q=excel")
    page.becomes(page.each(*EXCERPTS), ["".join(sum(table, [])).replace("\n", "\\n")])
    for path in tables:
        page.open(link_to(job, path)).shows(".file-heading h2", [path]).becomes(rows(page), table)
    for path, (_, selector, words) in others.items():
        page.open(link_to(job, path)).shows(".file-heading h2", [path]).says(selector, words)
    assert page.evaluate("""Math.max(...performance.getEntriesByType('resource')
                                        .map(entry => entry.decodedBodySize))""") == 256 * KIB
    page.open(link_to(job, "paper.pdf"))
    page.shows("iframe", ["application/pdf"], "contentDocument.contentType")


def written_by_csv(table, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(table)
    return text.getvalue()


def test_a_table_has_every_row_and_cell_that_was_written(page):
    cells = ["", " ", "a", '"', '"a" b', ' "a"', "a,b", "a;b;c", "a|b|c", "a\tb", "a\n\nb"]
    cases = []
    for width, (delimiter, usual), quoting in itertools.product(
            [1, 2], [",,", "\t\t", ";,"], [csv.QUOTE_MINIMAL, csv.QUOTE_ALL]):
        if width == 1 and delimiter != usual:
            continue  # nothing in such a file names its delimiter
        for row in itertools.product(cells, repeat=width):
            table = [["h"] * width, list(row), list(row), [""] * width]
            text = written_by_csv(table, delimiter=delimiter, quoting=quoting, lineterminator="\n")
            cases += [(text, usual, table), (text[:-1], usual, table)]
    cases += [
        ('"x;y;z",1\n"u;v;w",2\n', ",", [["x;y;z", "1"], ["u;v;w", "2"]]),
        ("1,x|y|z\n2,u|v|w\n", ",", [["1", "x|y|z"], ["2", "u|v|w"]]),
        ('a\tb\n"Hi" I said\t1\n"open\t2\nlast\t3\n', "\t",
         [["a", "b"], ['"Hi" I said', "1"], ['"open', "2"], ["last", "3"]]),
        ('a, "b,c" \n \n\n1,2\n', ",", [["a", "b,c"], ["1", "2"]]),
        ("Sales\n\na;b\n1,5;2\n", ",", [["Sales"], ["a", "b"], ["1,5", "2"]]),
        ("# Sales\na;b\n1,5;2\n", ",", [["# Sales"], ["a", "b"], ["1,5", "2"]]),
    ]
    found = page.driver.execute_script("""return import('/assets/csv.js').then(({ parseCsv }) =>
        arguments[0].map(([text, usual]) => parseCsv(text, usual, false).rows))""", cases)
    assert [(text, got) for (text, _, table), got in zip(cases, found) if got != table] == []


def test_a_preview_drops_no_row_or_character_and_says_how_it_read_the_file(jobfs, page):
    files = {
        "nulls.csv": ('n\r\n""\r\n1\r\n""\r\n', ["", "1", ""], "3 rows, in 1 column."),
        "blanks.csv": ("n\n1\n\n2\n\n", ["1", "2"], "2 rows, in 1 column. Left out: 1 blank line."),
        "dos.csv": ("a;b\r\n1;2\r\n\x1a", ["1", "2"], "1 row, in 2 columns, split at semicolons."),
        "edited.csv": ("a,b\r\n1,2\r\n\x1a\x1a\r\n", ["1", "2"], "1 row, in 2 columns."),
        "nul.csv": ("a,b\n1,2\0\n", ["1", "2<U+0000>"], "1 row, in 2 columns."),
        "latin.csv": (b"n\ncaf\xe9", ["café"], "1 row, in 1 column."),
        "replaced.csv": ("n\na\ufffd\n", ["a\ufffd"], "1 row, in 1 column."),
        "cut.csv": ('n\n1\n"' + "a\n" * 200 * KIB + '"\n', ["1"], "The first 1 row, in 1 column."),
    }
    for path, (content, *_) in {**files, "report.md": ["# a\0\n\x1b[32mok\x1b[0m\n"]}.items():
        write(f"files/{path}", content)
    job = jobfs.run("cp /inputs/files/* .", input="files")
    for path, (_, cells, summary) in files.items():
        page.open(link_to(job, path)).shows(".file-heading h2", [path])
        page.shows(".data td", cells).shows(".preview .note", [summary])
    page.open(f"#/jobs/{job.id}/report").shows(".markdown :is(h1, p)", ["a\ufffd", "ok"])


def test_denials_are_said_to_be_none_only_if_they_were_recorded(jobfs, network, request):
    policy = network.policy(network.serve("api.example.test").endpoint())
    page = request.getfixturevalue("page")
    job = jobfs.create()
    page.open(f"#/jobs/{job.id}/policy").says(".wide", "policy grants no network")
    assert "was denied" not in page.evaluate("document.body.innerText")
    jobfs("policy", "set", job.id, policy)
    page.says(".wide", "No denial was recorded").says(".wide", "policy was replaced")
    page.open(f"#/jobs/{jobfs.create(policy=policy).id}/policy")
    page.shows(".wide .note", ["No request to the network was denied."])


def test_logs_the_timeline_denials_and_the_list_of_jobs(jobfs, network, request):
    server = network.serve("api.example.test")
    policy = network.policy(server.endpoint(access="read-only"))
    page = request.getfixturevalue("page")  # only now, since the daemon reads its settings once
    jobfs.run("exit 3", status=3, id="failed", label="team=red")
    job = jobfs.create(id="busy", policy=policy, label="team=blue")

    page.open("#/jobs/busy/logs").says(".log", "Nothing yet")
    command = job.start(r"printf 'a\303'; read -r; printf '\251\n'; echo oops >&2; touch x y")
    page.shows(".log pre", ["a", ""])
    command.send().wait()
    page.shows(".log pre", ["aé\n", "oops\n"])
    job.exec(f"seq 100000; rm x; echo > y; curl -s -o /dev/null -d 1 {server.url}/up; exit 4", 4)
    page.says(".log header", "The last 256 KiB of 575 KiB").says(".log pre", "\n100000\n")
    page.becomes(page.each(".log .scroller", "scrollTop > 1000"), [True, False])

    page.click("[href$=timeline]").shows(".step .badge", ["Exit 0", "Exit 4"])
    page.shows(".changes li", ["+x", "+y", "~y", "−x"]).shows(".changes a", ["y", "y"])
    page.click(".tally").shows(".changes li", ["~y", "−x"])
    page.click("[href$=policy]").says(".data td", "POST api.example.test")
    page.says(".pairs", "Succeeded").says(".source", "api.example.test")

    page.click(".home").shows(".jobs .name", ["busy", "failed"])
    page.click("[data-action=failure]").reload().shows(".jobs .name", ["failed"])
    page.click("[data-action=all]").shows(".jobs .badge", ["Running", "Failure"])
    page.click(".label").shows(".jobs .name", ["busy"]).click("[data-action=label]")
    page.press("/", "exit 3").shows(".jobs .name", ["failed"])


def test_the_pages_own_files_need_no_key_and_load_nothing_else(api):
    anyone = api.with_key(None)
    index = anyone.get("/")
    policy = index.headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
    assert "unsafe" not in policy and "*" not in policy
    script = anyone.get("/assets/main.js")
    known = {"If-None-Match": script.headers["ETag"]}
    assert anyone.get("/assets/main.js", headers=known, status=304).body == b""
    assert anyone.get("/", headers=known, status=200).body == index.body
    anyone.get("/assets/..%2Froutes.c", status=404).complains("no such")


def test_a_port_has_its_page_and_its_websocket_and_nothing_of_ours(jobfs, api, signed_out):
    page, job = signed_out, jobfs.create(input=SITE)
    home = api.url.replace("127.0.0.1", "localhost")  # the nearest that the two can be
    page.driver.get(api.sign_in_url().replace(api.url, home))
    page.shows("h1", ["Jobs"])
    put(job, {"favicon.ico": "", "style.css": "p { color: rgb(1, 2, 3) }", "index.html": """
        <link rel=stylesheet href=style.css><p></p><script>
        const socket = new WebSocket(`ws://${location.host}/ws`);
        const heard = document.querySelector('p');
        socket.onopen = () => socket.send('there');
        socket.onmessage = (message) => heard.append(message.data);
        socket.onclose = () => heard.append('.');
        document.cookie = `jobfs_${location.port}=tossed; Domain=localhost; Path=/v1`;
        document.cookie = 'own=1';
        fetch('/echo').then((reply) => reply.json()).then((seen) => {
          document.title = Object.fromEntries(seen.headers).Cookie;
        });</script>"""})
    start_site(job)
    url = Port.of(api, job, 8000).await_server().public_url
    page.driver.get(url)
    page.shows("p", ["hiTHERE"]).becomes("document.title", "own=1")
    page.becomes("getComputedStyle(document.querySelector('p')).color", "rgb(1, 2, 3)")
    job.finish()
    page.shows("p", ["hiTHERE."]).reload().shows("h1", ["This sandbox has ended"])

    page.allowed_errors += ["502", "WebSocket"]
    page.driver.get(home)
    page.shows("h1", ["Jobs"])
    cookies = page.devtools("Network.getCookies", urls=[f"{home}/v1/jobs"])["value"]["cookies"]
    assert [cookie["httpOnly"] for cookie in cookies] == [True]
