"""Brings the northbound .proto files of a clone up to date with the declarations."""

from pathlib import Path

from controller.api.grpc.proto_file import HEADER
from controller.api.grpc.protos import generate
from controller.services.registry import REGISTRY

FOLDER = Path(__file__).parents[3] / "protos/baryon/v1"


def committed() -> dict[str, str]:
    texts = {path.name: path.read_text() for path in sorted(FOLDER.glob("*.proto"))}
    return {name: text for name, text in texts.items() if text.startswith(HEADER)}


if __name__ == "__main__":
    for name, text in generate(REGISTRY, committed()).items():
        (FOLDER / name).write_text(text)
