"""Writes the settings and the commands in docs/reference/ from the code."""

import ast
import inspect
import json
import os
from itertools import pairwise
from pathlib import Path
from typing import Literal, get_args, get_origin
from unittest.mock import patch

import typer

from controller import settings
from controller.cli.main import app
from controller.installed import installed
from node_shim import main as shim
from node_shim.settings import Settings as ShimSettings

REFERENCE = Path(__file__).parents[3] / "docs/reference"
NOTICE = "<!-- Written by `./run generate`. -->"
BOUNDS = {"ge": "at least", "gt": "over", "le": "at most", "lt": "under"}

SETTINGS = """\
# Settings

A setting is a key in a TOML file, named by `--config`, or an environment variable. A few also have a
[flag](commands.md). A flag beats a variable, which beats the file. A list may also be one text with commas.

Blanks around a value are dropped, and an empty variable is unset. These stop the start: a key or a
`BARYON_*` variable that is no setting, a controller's key below a `[table]`, an empty file, a file that is
not UTF-8, and a file with a password or secret that every user can read.
"""
COMMANDS = """\
# Commands

`baryon` runs the controller, and looks after nodes. Every command has `--help`, and most have `--json`.
`baryon --version` gives the version, and `--install-completion` has your shell complete names.

| Variable | Is |
|---|---|
| `BARYON_URL` | The controller's API, by default `http://127.0.0.1:9696` |
| `BARYON_TOKEN` | A token, unless the controller has `auth = "none"`. Most commands need an admin's |
| `BARYON_CA` | The certificate of the CA that signed the controller's |

`db` and `token` open the database that `--database`, `--config` or `/etc/baryon/baryon.toml` names.

| Exit code | Means |
|---|---|
| 0 | Done |
| 1 | It failed, or the answer is no: a packet is dropped, flows differ, nodes lag |
| 2 | A wrong call |
| 3 | The controller, or the source of an import, cannot be reached |
| 4 | Only in part: an import, a node's move, a what-if or a capture |

| Command | Does | Options |
|---|---|---|
"""


def _as_toml(value):
    if isinstance(value, tuple):
        return f"[{', '.join(map(_as_toml, value))}]"
    return json.dumps(value, default=str)


def _default(field):
    if field.is_required():
        return "required"
    with patch.dict(os.environ, XDG_STATE_HOME="$XDG_STATE_HOME"):
        value = field.get_default(call_default_factory=True)
    return "" if value in (None, (), {}) else f"`{_as_toml(value)}`"


def _allowed(field):
    if get_origin(field.annotation) is Literal:
        return ", ".join(f"`{choice}`" for choice in get_args(field.annotation))
    bounds = {
        each: getattr(limit, each) for limit in field.metadata for each in BOUNDS if hasattr(limit, each)
    }
    if bounds.keys() == {"ge", "le"}:
        return "{ge} to {le}".format(**bounds)
    return ", ".join(f"{BOUNDS[each]} {value}" for each, value in bounds.items())


def _docstrings(model):
    """pydantic can read them too, but would do so at every start."""
    for field, below in pairwise(ast.parse(inspect.getsource(model)).body[0].body):
        if isinstance(field, ast.AnnAssign) and isinstance(below, ast.Expr):
            yield field.target.id, below.value.value


def _section(title, model, remark=""):
    prefix = model.model_config["env_prefix"]
    yield from ("", f"## {title}", "", f"Variables are `{prefix}` and the name in capitals.{remark}", "")
    yield from ("| Setting | Default | Meaning |", "|---|---|---|")
    meanings = dict(_docstrings(model))
    for name, field in model.model_fields.items():
        assert name in meanings, f"the setting {name} needs a docstring below it"
        allowed = [f"({each})"] if (each := _allowed(field)) else []
        yield f"| `{name}` | {_default(field)} | {' '.join([*meanings[name].split(), *allowed])} |"


def settings_page():
    remark = " `BARYON_CONFIG` also names the file. An address is `IP:PORT` or\n`localhost:PORT`."
    lines = list(_section("The controller", settings.Settings, remark))
    for name in settings.Settings.model_fields["plugins"].default:
        installed()[name].load()
    own = [each for each in settings.PluginSettings.__subclasses__() if "baryon_plugins." in each.__module__]
    for model in sorted(own, key=lambda each: each.section):
        lines += _section(f"`[plugin.{model.section}]`", model)
    lines += _section("The shim", ShimSettings)
    return "\n".join([NOTICE, SETTINGS.rstrip(), *lines, ""])


def commands(command=None, name="baryon"):
    """Each command that can be run, by its whole name."""
    command = command or typer.main.get_command(app)
    children = getattr(command, "commands", None)
    if children is None:
        yield name, command
    for child_name, child in (children or {}).items():
        yield from commands(child, f"{name} {child_name}")


def _said_above(command, option):
    opens_database = command.startswith(("baryon db", "baryon token"))
    return option == "--json" or (opens_database and option in ("--config", "--database"))


def _command_row(name, command):
    words, options = [name], []
    for each in command.params:
        if each.param_type_name == "argument":
            words.append(each.metavar.replace("|", r"\|"))
        elif each.required:
            words += [each.opts[0], each.metavar]
        elif not _said_above(name, each.opts[0]):
            options += (f"`{flag}`" for flag in (*each.opts, *each.secondary_opts) if flag.startswith("--"))
    summary = " ".join(command.help.split()).partition(". ")[0].rstrip(".")
    return f"| `{' '.join(words)}` | {summary} | {', '.join(options)} |"


def commands_page():
    every = [*commands(), ("baryon-shim", typer.main.get_command(shim.app))]
    return "\n".join([NOTICE, COMMANDS.rstrip(), *(_command_row(*each) for each in every), ""])


PAGES = {"settings.md": settings_page, "commands.md": commands_page}

if __name__ == "__main__":
    for name, page in PAGES.items():
        (REFERENCE / name).write_text(page())
