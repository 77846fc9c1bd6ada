"""Horizon in Chromium."""

import shutil

from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import WebDriverWait

from stack.layout import HORIZON_URL, password
from tests.system.openstack.instances import SECONDS

_FLAGS = (
    *("--headless", "--disable-gpu", "--window-size=1400,1400", "--no-first-run", "--disable-quic"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    "--no-sandbox",  # a stack's processes are root's
)


class Browser:
    def __init__(self, profile):
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        for flag in (*_FLAGS, f"--user-data-dir={profile}"):
            options.add_argument(flag)
        # Given its driver, Selenium downloads none.
        self.driver = webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))
        self._wait = WebDriverWait(self.driver, SECONDS)

    def sign_in(self, user):
        self.open("/auth/login/?next=/project/networks/")
        self.submit(username=user, password=password())

    def open(self, path, *texts):
        """The page must show those texts, and no error."""
        self.driver.get(HORIZON_URL + path)
        self.shows(*texts)

    def shows(self, *texts):
        def shown(_):
            assert self._all(".alert-danger, .has-error") == [], self.text
            assert self._all("#content_body, #loginBtn"), self.text
            return all(text in self.text for text in texts)

        self._wait.until(shown, f"{self.driver.current_url} does not show {texts}")

    @property
    def text(self):
        return self.driver.find_element(By.TAG_NAME, "body").text

    def click(self, selector):
        self._wait.until(lambda _: self._all(selector), f"nothing is {selector}")[-1].click()

    def fill(self, **fields):
        """A list's entry is given by a part of its text."""
        for name, value in fields.items():
            field = self.driver.find_element(By.CSS_SELECTOR, f"#id_{name}")
            if field.tag_name != "select":
                field.clear()
                field.send_keys(value)
            elif field.is_displayed():
                field.find_element(By.XPATH, f"option[contains(., '{value}')]").click()
            else:  # Horizon draws a list of its own in its place
                field.find_element(By.XPATH, "../button").click()
                field.find_element(By.XPATH, f"../ul//a[contains(., '{value}')]").click()

    def submit(self, button="#content_body form [type=submit].btn-primary, #loginBtn", **fields):
        self.fill(**fields)
        # Asking an element whether it is stale fails while its page is being replaced.
        self.driver.execute_script("window.submitted = true")
        self.click(button)
        loaded = "return !window.submitted && document.readyState == 'complete'"
        self._wait.until(lambda driver: driver.execute_script(loaded), "the form was not taken")
        self.shows()

    def act_on_row(self, table, row_id, action):
        """Tick a row, press a button above its table, and confirm."""
        self.click(f"#{table} tr[data-object-id='{row_id}'] .multi_select_column label")
        self.click(f"#{table}__action_{action}")
        self.submit(".modal.in .btn-danger")

    def _all(self, selector):
        return [each for each in self.driver.find_elements(By.CSS_SELECTOR, selector) if each.is_displayed()]
