"""Brings the northbound .proto files of a clone, or of one plugin, up to date with the declarations."""

import argparse
from pathlib import Path

from controller.api.grpc.plugin_protos import proto_path, proto_text
from controller.api.grpc.proto_file import HEADER
from controller.api.grpc.protos import generate
from controller.installed import installed
from controller.plugin import load_plugins

FOLDER = Path(__file__).parents[3] / "protos/baryon/v1"


def committed() -> dict[str, str]:
    texts = {path.name: path.read_text() for path in sorted(FOLDER.glob("*.proto"))}
    return {name: text for name, text in texts.items() if text.startswith(HEADER)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m controller.api.grpc", description=__doc__)
    parser.add_argument("--plugin", choices=installed())
    if plugin := parser.parse_args().plugin:
        proto_path(plugin).write_text(proto_text(plugin, load_plugins([plugin]).registry))
    else:
        for name, text in generate(load_plugins().registry, committed()).items():
            (FOLDER / name).write_text(text)
