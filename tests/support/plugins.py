"""What the tests of every resource and app need to know of a feature, from tests/features/NAME/support.py.

hints(samples, kind)   fields for a sample of that kind, which its declaration cannot give
POLICIES               by kind, who besides an admin reads and writes, where that is unusual
furnish(rig)           adds to the sample cloud, so that each of its apps has something to do
populate(api)          makes one of each of its resources, in a cloud that is then imported
clean(api)             deletes its resources from a shared lab, before the core's go
"""

import importlib
from pathlib import Path

_FILES = sorted((Path(__file__).parents[1] / "features").glob("*/support.py"))


def from_plugins(name):
    modules = (importlib.import_module(f"tests.features.{file.parent.name}.support") for file in _FILES)
    return [getattr(module, name) for module in modules if hasattr(module, name)]
