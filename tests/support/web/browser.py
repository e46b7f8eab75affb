"""A headless Firefox, with short ways to use a page and to wait for what it shows."""

import contextlib
import json
import os
from urllib.parse import parse_qsl, urlsplit

from selenium import webdriver
from selenium.common import exceptions
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select

from tests.support.inside import until
from tests.support.programs import program

DESKTOP = 1400, 1000

_PREFERENCES = {
    # All but loopback goes to a proxy that is a missing socket file, so Firefox reaches nobody.
    "network.proxy.type": 1,
    "network.proxy.socks": "file:///nonexistent",
    "network.proxy.socks_port": 1,
    "network.proxy.socks_remote_dns": True,
    "network.proxy.failover_direct": False,
    "network.proxy.allow_bypass": False,
    "network.trr.mode": 5,
    "toolkit.telemetry.enabled": False,
    "datareporting.healthreport.uploadEnabled": False,
    "dom.max_script_run_time": 0,
    # A headless Firefox would otherwise say that it has no mouse.
    "ui.primaryPointerCapabilities": 6,
    "ui.allPointerCapabilities": 6,
}
_RECORD_ERRORS = """() => {
  const record = (text) => {
    const errors = JSON.parse(sessionStorage.errors ?? "[]");
    sessionStorage.errors = JSON.stringify([...errors, String(text)]);
  };
  const { error } = console;
  console.error = (...parts) => { record(parts.join(" ")); error(...parts); };
  addEventListener("error", (event) => record(event.message ?? `no ${event.target.src}`), true);
  addEventListener("unhandledrejection", (event) => record(event.reason));
  addEventListener("securitypolicyviolation", (event) => record(event.violatedDirective));
  const { fetch } = window;
  window.fetch = async (...request) => {
    const response = await fetch(...request);
    if (!response.ok) record(`${response.status} ${response.url}`);
    return response;
  };
}"""
"""It keeps what a console would show as errors, across loads of the page."""
_PASSING = (
    exceptions.NoSuchElementException,
    exceptions.StaleElementReferenceException,
    exceptions.ElementClickInterceptedException,
    exceptions.ElementNotInteractableException,
)


def start_firefox(log):
    folder = program("firefox").parents[1]
    options = webdriver.FirefoxOptions()
    options.binary_location = str(folder / "bin/FirefoxApp/firefox")
    options.add_argument("-headless")
    options.enable_bidi = True
    for name, value in _PREFERENCES.items():
        options.set_preference(name, value)
    env = os.environ | {"LD_LIBRARY_PATH": str(folder / "lib"), "HOME": str(log.parent)}
    service = webdriver.FirefoxService(
        str(folder / "bin/geckodriver"), env=env, log_output=str(log)
    )
    driver = webdriver.Firefox(options, service)
    driver.script.add_preload_script(_RECORD_ERRORS)
    return driver


class Page:
    """One tab on a dashboard. What reads the page does not wait, and what acts on it does."""

    def __init__(self, driver, dashboard):
        self.driver, self.dashboard = driver, dashboard
        self.expected_statuses = ()
        """Those of the refusals that a test provokes, which are then no errors."""
        driver.switch_to.new_window("tab")
        self.resize(*DESKTOP)

    def close(self):
        self.driver.close()
        self.driver.switch_to.window(self.driver.window_handles[-1])

    def resize(self, width, height):
        viewport = {"width": width, "height": height}
        tab = self.driver.current_window_handle
        self.driver.browsing_context.set_viewport(context=tab, viewport=viewport)

    def open(self, path="/"):
        separator = "&" if "?" in path else "?"
        self.driver.get(f"{self.dashboard.url}{path}{separator}token={self.dashboard.token}")

    def run(self, script, *args):
        return self.driver.execute_script(script, *args)

    def take_errors(self):
        taken = "const { errors } = sessionStorage; delete sessionStorage.errors; return errors;"
        expected = tuple(f"{status} http" for status in self.expected_statuses)
        errors = json.loads(self.run(taken) or "[]")
        return [error for error in errors if not error.startswith(expected)]

    @property
    def path(self):
        return urlsplit(self.driver.current_url).path

    @property
    def params(self):
        return dict(parse_qsl(urlsplit(self.driver.current_url).query))

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((e) => e.innerText);"
        return self.run(script, selector)

    def text(self, selector="main"):
        return "\n".join(self.texts(selector))

    def shows(self, text, selector="main"):
        """Wait until some text is there."""
        try:
            until(lambda: text in self.text(selector), what=repr(text))
        except AssertionError as error:
            error.add_note(f"{selector} has: {self.text(selector)[-2000:]}")
            raise

    def column(self, name):
        """Return the cells of a column of the table of runs."""
        script = """
          const names = [...document.querySelectorAll(".runs th")].map((th) => th.innerText);
          const cells = `.runs td:nth-child(${names.indexOf(arguments[0]) + 1})`;
          return [...document.querySelectorAll(cells)].map((cell) => cell.innerText);"""
        return self.run(script, name)

    def traces(self, metric):
        """Return what a metric's chart has drawn: its lines by their keys."""
        return {
            trace["name"]: trace for trace in self._of_plot(metric, "data", []) if "name" in trace
        }

    def bands(self, metric):
        return [trace for trace in self._of_plot(metric, "data", []) if "fill" in trace]

    def layout(self, metric):
        return self._of_plot(metric, "layout", None)

    def find(self, selector):
        return self._patiently(
            lambda: self.driver.find_element(By.CSS_SELECTOR, selector), selector
        )

    def click(self, text, within="body"):
        """Click the link or the button that has this text or label."""
        script = """
          const [text, within] = arguments;
          const candidates = document.querySelectorAll(`${within} :is(a, button, input, summary)`);
          return [...candidates].find((e) => [e.innerText.trim(), e.ariaLabel].includes(text));"""

        def attempt():
            if element := self.run(script, text, within):
                element.click()
            return element

        self._patiently(attempt, f"{text!r} in {within}")

    def type(self, selector, text):
        """Replace a field's text, and press Enter."""
        field = self.find(selector)
        field.send_keys(Keys.CONTROL, "a")
        field.send_keys(text, Keys.ENTER)

    def choose(self, name, text):
        def attempt():
            Select(self.find(f"select[name={name}]")).select_by_visible_text(text)
            return True

        self._patiently(attempt, text)

    def press(self, *keys):
        webdriver.ActionChains(self.driver).send_keys(*keys).perform()

    def _of_plot(self, metric, part, default):
        script = """
          const plot = document.querySelector(`[data-metric="${arguments[0]}"] .plot`);
          return JSON.stringify(plot?.[arguments[1]] ?? null);"""
        return json.loads(self.run(script, metric, part)) or default

    def _patiently(self, action, what):
        def attempt():
            with contextlib.suppress(*_PASSING):
                return action()

        return until(attempt, what=what)
