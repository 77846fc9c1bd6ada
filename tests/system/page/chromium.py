"""Debian's Chromium, with no screen and no traffic of its own."""

import os
import shutil

from selenium import webdriver

_FLAGS = (
    *("--headless", "--disable-gpu", "--no-first-run", "--disable-quic", "--no-proxy-server"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    *("--disable-extensions", "--disable-dev-shm-usage"),
    # Whatever else it would call has a name.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)


def start_chromium(profile, *flags, preferences=()):
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
    for flag in (*_FLAGS, *as_root, *flags, f"--user-data-dir={profile}"):
        options.add_argument(flag)
    options.add_experimental_option("prefs", {"credentials_enable_service": False, **dict(preferences)})
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    # Given its driver, Selenium downloads none.
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))
