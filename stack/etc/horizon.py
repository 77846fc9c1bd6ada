"""Horizon's settings. Its own settings.py runs this file, with its names in scope."""

import os

DEBUG = False
ALLOWED_HOSTS = ["127.0.0.1", "localhost", "mgmt"]
SECRET_KEY = os.urandom(32).hex()
CACHES = {"default": {"BACKEND": "django.core.cache.backends.locmem.LocMemCache"}}
OPENSTACK_KEYSTONE_URL = os.environ.get("OS_AUTH_URL")
OPENSTACK_SSL_CACERT = os.environ.get("OS_CACERT")
AVAILABLE_THEMES = [("default", "Default", "themes/default")]
COMPRESS_OFFLINE = True
MIDDLEWARE = ("whitenoise.middleware.WhiteNoiseMiddleware", *globals()["MIDDLEWARE"])
