"""The text of a .proto file. A field keeps the number that an earlier text gave it, for good."""

import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from controller.api.grpc.names import PACKAGE, WELL_KNOWN_FILES

HEADER = "// Written by `python -m controller.api.grpc` from the declarations. Do not edit.\n"

_MESSAGE = re.compile(r"^message (\w+) \{$(.*?)^\}$", re.MULTILINE | re.DOTALL)
_FIELD = re.compile(r"^ +(?:optional )?((?:repeated )?[\w.]+ \w+) = (\d+);$", re.MULTILINE)
_RESERVED = re.compile(r"^ +reserved (\d+);$", re.MULTILINE)


@dataclass(frozen=True)
class Field:
    # With its label, if it has one.
    type: str
    name: str
    comment: str = ""

    @property
    def declaration(self) -> str:
        """What keeps a number. A field whose type has changed is a new one: old clients would misread it."""
        return f"{self.type.removeprefix('optional ')} {self.name}"


@dataclass(frozen=True)
class Message:
    name: str
    fields: Sequence[Field]
    comment: str = ""
    # Further fields, of which one is set.
    choice: Sequence[Field] = ()


@dataclass(frozen=True)
class Rpc:
    name: str
    request: str
    reply: str
    comment: str = ""


@dataclass(frozen=True)
class Numbers:
    """Of one message: each field's number by its type and name, and the numbers of fields that are gone."""

    given: Mapping[str, int] = field(default_factory=dict)
    retired: frozenset[int] = frozenset()


def numbers_in(text: str) -> dict[str, Numbers]:
    return {
        name: Numbers(
            {declaration: int(number) for declaration, number in _FIELD.findall(body)},
            frozenset(map(int, _RESERVED.findall(body))),
        )
        for name, body in _MESSAGE.findall(text)
    }


def write_file(
    messages: Sequence[Message],
    earlier: Mapping[str, Numbers],
    imports: Sequence[str] = (),
    services: Mapping[str, Sequence[Rpc]] | None = None,
    package: str = PACKAGE,
) -> str:
    blocks = [_service(name, rpcs) for name, rpcs in (services or {}).items()]
    blocks += [_message(each, earlier.get(each.name, Numbers())) for each in messages]
    body = "\n\n".join("\n".join(block) for block in blocks)
    files = [*imports, *(file for name, file in WELL_KNOWN_FILES.items() if name in body)]
    imported = "".join(f'import "{file}";\n' for file in files)
    return f'{HEADER}syntax = "proto3";\n\npackage {package};\n\n{imported}\n{body}\n'


def _service(name: str, rpcs: Sequence[Rpc]) -> Iterator[str]:
    yield f"service {name} {{"
    for rpc in rpcs:
        yield from _comment(rpc.comment, "  ")
        yield f"  rpc {rpc.name}({rpc.request}) returns ({rpc.reply});"
    yield "}"


def _message(message: Message, earlier: Numbers) -> Iterator[str]:
    taken, used = {0, *earlier.given.values(), *earlier.retired}, {0}

    def lines(fields: Sequence[Field], indent: str) -> Iterator[str]:
        for each in fields:
            number = earlier.given.get(each.declaration, max(taken) + 1)
            taken.add(number)
            used.add(number)
            yield from _comment(each.comment, indent)
            yield f"{indent}{each.type} {each.name} = {number};"

    yield from _comment(message.comment, "")
    yield f"message {message.name} {{"
    yield from lines(message.fields, "  ")
    if message.choice:
        yield from ("  oneof resource {", *lines(message.choice, "    "), "  }")
    yield from (f"  reserved {number};" for number in sorted(taken - used))
    yield "}"


def _comment(text: str, indent: str) -> list[str]:
    return textwrap.wrap(text, 110, initial_indent=f"{indent}// ", subsequent_indent=f"{indent}// ")
