"""The rules and permissions of each resource. Nothing here knows of HTTP."""
