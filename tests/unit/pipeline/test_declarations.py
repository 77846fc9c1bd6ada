"""The map of the pipeline is true."""

import itertools
import re
from collections import Counter

import pytest

from controller.apps.switching.flows import tables as switching_tables
from controller.pipeline import tables as t
from controller.pipeline.actions import Ct, Resubmit, assign
from controller.pipeline.fields import FIELDS, Field
from controller.pipeline.flow import Flow, Match
from controller.pipeline.table import TABLES, Table
from tests.support.declarations import breaches
from tests.unit.pipeline.table_list import PAGE, up_to_date

# Open vSwitch keeps 254 for itself.
LAST_TABLE = 253
REGISTER_BITS = {"reg": 32, "xreg": 64, "xxreg": 128}


@pytest.mark.parametrize(
    ("flow", "breach"),
    [
        (Flow(t.FDB, Match(in_port=1)), "matches in_port"),
        (Flow(t.FDB, Match(), assign(source=1)), "sets source"),
        (Flow(t.FDB, Match(), assign(target=1 << 32)), "overflows target"),
        (Flow(t.FDB, Match(), Resubmit(t.CLASSIFY)), "leads to classify"),
        (Flow(t.FDB, Match(), Ct(1, t.CLASSIFY)), "leads to classify"),
        (Flow(switching_tables.PROVIDER, Match()), "is on the bridge <provider>"),
    ],
)
def test_a_breach_is_noticed(flow, breach):
    assert list(breaches(flow)) == [breach]


def test_tables_have_names_and_numbers_of_their_own():
    declared = [each for each in vars(t).values() if isinstance(each, Table)]
    assert [table for table in declared if TABLES[table.name] is not table] == []
    places = Counter((table.bridge, table.number) for table in TABLES.values())
    assert [place for place, count in places.items() if count > 1 or place[1] > LAST_TABLE] == []


def test_declarations_name_what_exists():
    for table in TABLES.values():
        assert {*table.matches.split(), *table.sets.split()} <= FIELDS.keys(), table
        targets = table.leads_to.split() + ([table.miss] if isinstance(table.miss, str) else [])
        assert all(TABLES[name].bridge is table.bridge for name in targets), table


def register_bits(field: Field):
    """Its place in the one array that all widths of register share, where reg0 is the top of xreg0."""
    if field.oxm == "metadata":
        return set(range(512 + field.offset, 512 + field.offset + field.bits))
    kind, number = re.fullmatch(r"(x*reg)(\d+)", field.oxm).groups()
    assert field.offset + field.bits <= REGISTER_BITS[kind], field
    end = (int(number) + 1) * REGISTER_BITS[kind] - field.offset
    assert end <= 512, field
    return set(range(end - field.bits, end))


def test_registers_do_not_overlap():
    registers = [field for field in FIELDS.values() if field.is_register]
    pairs = itertools.combinations(registers, 2)
    assert [(one, other) for one, other in pairs if register_bits(one) & register_bits(other)] == []


def test_the_docs_list_the_declared_tables():
    page = PAGE.read_text()
    assert page == up_to_date(page), "Run: ./run generate"
