"""What `forking` imports ahead. It has no optional plugin, since importing one declares its records."""

import gc
from importlib import import_module

gc.disable()
for module in (
    "alembic.command",
    "controller.cli.main",
    "controller.server",
    "controller.store.postgresql",
    "controller.store.transfer",
    "httpx",
    "rich.table",
    "sqlalchemy.dialects.sqlite",
):
    import_module(module)
import_module("controller.plugin").load_plugins()
gc.freeze()
gc.enable()
