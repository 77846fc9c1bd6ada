"""The web page as its user works it."""

from selenium.common.exceptions import ElementClickInterceptedException, StaleElementReferenceException
from selenium.webdriver import ActionChains
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import WebDriverWait

from controller.lab.waiting import PATIENCE
from tests.system.page.chromium import start_chromium


class Page:
    """Each call waits for what it needs. The page may redraw at any time, so no element is kept."""

    def __init__(self, url, folder):
        self.url, self.downloads = url, folder / "downloads"
        preferences = {"download.default_directory": str(self.downloads)}
        self.driver = start_chromium(
            folder / "profile", "--force-prefers-reduced-motion", preferences=preferences
        )
        self.resize(1440, 900)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.driver.quit()

    def resize(self, width, height, scale=1):
        metrics = {"width": width, "height": height, "deviceScaleFactor": scale, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)

    def prefer(self, scheme):
        feature = {"name": "prefers-color-scheme", "value": scheme}
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": [feature]})

    def open(self, view=""):
        self.driver.get(f"{self.url}#/{view}")

    def run(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    def until(self, condition, what):
        redrawn = StaleElementReferenceException, ElementClickInterceptedException
        wait = WebDriverWait(self.driver, PATIENCE, 0.1, redrawn)
        try:
            return wait.until(lambda _: condition(), what)
        except Exception as error:
            error.add_note(f"At {self.driver.current_url}, it shows: {self.text()}\n{self.complaints()}")
            raise

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((each) => each.innerText ?? '')"
        return self.run(script, selector)

    def text(self, selector="body"):
        return "\n".join(self.texts(selector))

    def shows(self, selector, *texts):
        def shown():
            found = self.texts(selector)
            return found and all(each in "\n".join(found) for each in texts)

        self.until(shown, f"{selector} does not show {texts}")

    def lacks(self, selector):
        self.until(lambda: not self.texts(selector), f"{selector} is still there")

    def click(self, selector, text=""):
        """The first that has the text, or lies in a list's item that has it."""
        script = """return [...document.querySelectorAll(arguments[0])]
            .find((each) => (each.closest("li") ?? each).textContent.includes(arguments[1]))"""

        def clicked():
            if element := self.run(script, selector, text):
                element.click()
            return element

        self.until(clicked, f"there is no {selector} with {text!r}")

    def fill(self, **fields):
        for name, value in fields.items():
            self.shows(f"[name={name}]")
            field = self.driver.find_element(By.NAME, name)
            field.clear()
            field.send_keys(value)

    def press(self, *keys):
        ActionChains(self.driver, duration=0).send_keys(*keys).perform()

    @property
    def focused(self):
        return self.run("return document.activeElement.getAttribute('aria-label') ?? ''")

    def complaints(self):
        """Errors in scripts, and breaches of the content security policy, since the last call."""
        entries = self.driver.get_log("browser")
        return [
            each["message"] for each in entries if each["level"] == "SEVERE" and each["source"] != "network"
        ]
