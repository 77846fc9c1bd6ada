"""A plugin that would take what is another's is stopped as it loads."""

from dataclasses import dataclass

import pytest

from controller.model.declaration import attribute, declare
from controller.model.port import Port
from controller.model.record import Record
from controller.pipeline import table, tables
from controller.pipeline.fields import register
from controller.pipeline.stages import stage


@dataclass(frozen=True, slots=True, kw_only=True)
class Named(Record):
    name: str = attribute("")


@pytest.mark.parametrize(
    ("declaration", "cause"),
    [
        (lambda: table.declare(table.Bridge.INTEGRATION, 50, "mine", ""), "clashes with table 50, switch"),
        (lambda: table.declare(table.Bridge.INTEGRATION, 253, "route", ""), "clashes with table 110, route"),
        (lambda: register("mine", 9), "needs 9 bits"),
        (lambda: register("zone", 1), "zone exists"),
        (lambda: stage(tables.ROUTE, before=tables.SWITCH, order=-1), "from 0 to 1000"),
        (lambda: declare("port")(Named), "plural of another kind"),
        (lambda: declare("mine", extends=Port)(Named), "a port already has name"),
    ],
)
def test_a_clash_is_named(declaration, cause):
    with pytest.raises(ValueError, match=cause):
        declaration()
