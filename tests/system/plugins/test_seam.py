"""A plugin that would take what is another's is stopped as it loads."""

from dataclasses import dataclass

import pytest

from controller.model.declaration import attribute, declare
from controller.model.port import Port
from controller.model.record import Record
from controller.pipeline import stages, table, tables
from controller.pipeline.fields import register
from controller.pipeline.flow import Match
from controller.pipeline.stages import FROM_GUEST, stage
from controller.southbound.openflow.encoder import encode_key, without_overflow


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
        (lambda: stage(tables.FDB, before=tables.SWITCH, order=-1), "from 0 to 1000"),
        (lambda: declare("port")(Named), "plural of another kind"),
        (lambda: declare("mine", extends=Port)(Named), "a port already has name"),
    ],
)
def test_a_clash_is_named(declaration, cause):
    with pytest.raises(ValueError, match=cause):
        declaration()


def test_twenty_more_stages_fit_beside_baryons_own(monkeypatch):
    monkeypatch.setattr(stages, "DECLARED", list(stages.DECLARED))

    added = [stage(tables.FDB, before=FROM_GUEST, order=300) for _ in range(20)]

    keys = {encode_key(each.divert(Match(source=1))[1]) for each in added}
    assert len(set(map(without_overflow, keys))) == 20
