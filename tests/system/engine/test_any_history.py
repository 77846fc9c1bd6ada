"""Whatever has happened, the engine and the switches hold what a full recompute gives.

For a longer search: BARYON_TEST_HISTORIES=50 pytest tests/system/engine/test_any_history.py
"""

import os
import uuid
from functools import partial
from random import Random

import pytest
from hypothesis import HealthCheck, Phase, note, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from controller.model.reports import Interface
from tests.support.declarations import all_breaches
from tests.support.events import EVENTS, NODES, UPHEAVALS, Events
from tests.support.recompute import check_everything
from tests.support.rig import Rig
from tests.support.sample import furnish


class History(RuleBasedStateMachine, Events):
    """Real switches allow few histories, and Hypothesis's first ones repeat one rule.

    So there is one rule, which deals from a shuffled deck, and every event has its turn.
    """

    def __init__(self, folders, seed):
        super().__init__()
        rig = Rig(folders.mktemp("rig"), nodes=len(NODES), journal_length=20).__enter__()
        Events.__init__(self, rig, seed, note)

    @initialize()
    def furnish(self):
        furnish(self.rig)

    def teardown(self):
        self.rig.close()

    @rule(salt=st.integers())
    def something_happens(self, salt):
        self.dice.seed(self.dice.getrandbits(64) ^ salt)
        self.attempt(self.deal(EVENTS + UPHEAVALS + RESTARTS))
        self.attempt(History.change)

    @invariant()
    def all_is_as_if_computed_afresh(self):
        view = check_everything(self.rig).view
        assert not all_breaches(view)
        # The engine plugs a shim's interfaces by itself.
        guests = [each for each in view.records[Interface].values() if not each.name.startswith("shim")]
        reported = {each.name: (each.node_id, each.port_id) for each in guests}
        nodes, plugged = self.rig.nodes, self.rig.plugged
        assert reported == {name: (nodes[on]["id"], port_id) for name, (on, port_id) in plugged.items()}

    def restart_controller(self):
        self.attempt(self.deal(EVENTS))
        self.rig.stop_engine()
        for _ in range(self.pick(range(4))):
            self.attempt(self.deal(EVENTS))
        self.rig.start_engine()

    def restart_switch(self):
        switch = self.rig.switches[self.pick(NODES)]
        switch.kill()
        self.attempt(History.change)
        switch.start()


RESTARTS = [History.restart_controller, History.restart_switch]


@pytest.mark.parametrize("seed", range(int(os.environ.get("BARYON_TEST_HISTORIES", "1"))))
def test_any_history_ends_where_a_full_recompute_does(open_vswitch, seed, tmp_path_factory, monkeypatch):
    ids = Random(f"ids/{seed}")  # the planner works in the order of ids
    monkeypatch.setattr(uuid, "uuid4", lambda: uuid.UUID(int=ids.getrandbits(128), version=4))
    # Shrinking would start switches hundreds of times.
    limits = settings(
        derandomize=True,
        max_examples=2,
        stateful_step_count=len(EVENTS + UPHEAVALS + RESTARTS) + len(UPHEAVALS + RESTARTS),
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(partial(History, tmp_path_factory, seed), settings=limits)
