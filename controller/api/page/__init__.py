"""The web page at /ui/. `static/` is served as it is, with no build step."""
