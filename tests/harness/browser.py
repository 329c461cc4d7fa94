"""Chromium, for the tests of the page. Elements are named by CSS selectors.

    page.open("#/jobs/job1").shows(".card .name", ["chart.png"]).click(".card .name")

Whatever looks for something waits for it, so a test needs no sleep.
"""

import contextlib
import ctypes
import json
import os
import shutil
import socket
import subprocess
import tempfile

from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver.chromium.remote_connection import ChromiumRemoteConnection

from . import machine
from .command import wait_until

FLAGS = [
    "--headless", "--disable-gpu", "--disable-dev-shm-usage", "--no-first-run", "--lang=en-US",
    "--process-per-site",  # a new tab is then quick
    # Left to itself it calls its makers. With these it can't look up or reach any other host.
    "--disable-background-networking", "--disable-component-update", "--disable-sync",
    "--disable-quic", "--no-pings", "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE *localhost",
]

# It ends its process group when its input closes, so also if pytest is killed.
DRIVER_SCRIPT = '"$0" --port="$1" >/dev/null 2>&1 & read -r _; kill -KILL 0'


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _start_driver(home):
    """Not as our descendant: those must have ended after each test, and it serves several."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    ctypes.CDLL(None).prctl(machine.PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)
    try:
        shell = subprocess.Popen(
            ["setsid", "--fork", "sh", "-c", DRIVER_SCRIPT, "chromedriver", str(port)],
            stdin=subprocess.PIPE, env={**os.environ, "HOME": home})
        shell.wait()
    finally:
        machine.adopt_orphans()
    wait_until(lambda: _is_listening(port), "chromedriver listens")
    return shell.stdin, f"http://127.0.0.1:{port}"


@contextlib.contextmanager
def chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in FLAGS + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        options.add_argument(f"--user-data-dir={home}/profile")
        shell_input, url = _start_driver(home)
        with shell_input:
            connection = ChromiumRemoteConnection(url, "goog", "chrome")
            with webdriver.Remote(connection, options=options) as driver:
                yield driver


class Page:
    def __init__(self, driver, url):
        self.driver, self.url = driver, url
        self.allowed_errors = []

    def devtools(self, command, **parameters):
        return self.driver.execute("executeCdpCommand", {"cmd": command, "params": parameters})

    def resize(self, width, height):
        self.devtools("Emulation.setDeviceMetricsOverride", width=width, height=height,
                      deviceScaleFactor=1, mobile=False)
        return self

    def prefer(self, scheme):
        self.devtools("Emulation.setEmulatedMedia",
                      features=[{"name": "prefers-color-scheme", "value": scheme}])
        return self

    def open(self, fragment):
        self.driver.get(f"{self.url}/{fragment}")
        return self

    def reload(self):
        self.driver.refresh()
        return self

    def evaluate(self, expression):
        return self.driver.execute_script(f"return {expression}")

    def becomes(self, expression, wanted=True):
        __tracebackhide__ = True
        try:
            wait_until(lambda: self.evaluate(expression) == wanted, expression)
        except AssertionError:
            found, text = self.evaluate(expression), self.evaluate("document.body.innerText")
            raise AssertionError(
                f"{expression} is {found!r}, not {wanted!r}, in:\n{text[:2000]}") from None
        return self

    @staticmethod
    def each(selector, member="textContent"):
        """An expression for that member of each element."""
        return f"[...document.querySelectorAll({json.dumps(selector)})].map(e => e.{member})"

    def shows(self, selector, values, member="textContent"):
        __tracebackhide__ = True
        return self.becomes(self.each(selector, member), values)

    def says(self, selector, words):
        __tracebackhide__ = True
        return self.becomes(f"{self.each(selector)}.some(t => t.includes({json.dumps(words)}))")

    def click(self, selector):
        def clicked():
            with contextlib.suppress(StaleElementReferenceException):
                for element in self.driver.find_elements("css selector", selector):
                    element.click()
                    return True
        wait_until(clicked, f"{selector} can be clicked")
        return self

    def press(self, *keys):
        webdriver.ActionChains(self.driver, duration=0).send_keys(*keys).perform()
        return self

    @contextlib.contextmanager
    def new_tab(self, opener):
        """Goes to the tab that a click on this opens, and then closes it."""
        home, before = self.driver.current_window_handle, set(self.driver.window_handles)
        self.click(opener)
        wait_until(lambda: set(self.driver.window_handles) - before, "a tab opens")
        self.driver.switch_to.window((set(self.driver.window_handles) - before).pop())
        yield
        self.driver.close()
        self.driver.switch_to.window(home)

    def leave(self):
        """Returns the console's errors, which include all that the page's policy has stopped."""
        first, *others = self.driver.window_handles
        for handle in others:
            self.driver.switch_to.window(handle)
            self.driver.close()
        self.driver.switch_to.window(first)
        self.driver.get("about:blank")
        self.devtools("Network.clearBrowserCookies")
        return [entry["message"] for entry in self.driver.get_log("browser")
                if entry["level"] == "SEVERE"
                and not any(words in entry["message"] for words in self.allowed_errors)]
