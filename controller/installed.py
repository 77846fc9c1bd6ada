"""The features that are installed: each folder of `controller.apps`, and what entry points name."""

from collections.abc import Iterable
from functools import cache
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

GROUP = "baryon.plugins"


def built_in() -> list[str]:
    folders = (Path(__file__).parent / "apps").glob("*/plugin.py")
    return sorted(f"controller.apps.{each.parent.name}" for each in folders)


@cache
def installed() -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in sorted(entry_points(group=GROUP), key=lambda entry: entry.name)}


def package_of(plugin: str) -> str:
    """The package around the entry point's module."""
    return installed()[plugin].module.rpartition(".")[0]


def modules_named(name: str, packages: Iterable[str]) -> list[ModuleType]:
    """Of the features that have one. Unlike their `Plugin`, it loads without the whole controller."""
    return [import_module(each) for package in packages if find_spec(each := f"{package}.{name}")]


def folder_of(plugin: str) -> Path:
    return Path(str(files(package_of(plugin))))


def owner_of(declared: object) -> str:
    """The plugin that has this class or function, or nothing for the core."""
    return _owner_of_module(declared.__module__)


@cache
def _owner_of_module(module: str) -> str:
    return next((each for each in installed() if f"{module}.".startswith(f"{package_of(each)}.")), "")
