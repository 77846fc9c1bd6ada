"""Projects take turns at the API."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from controller.api import admission
from controller.api.admission import REQUESTS_A_PROJECT, Admission
from controller.model.errors import TooManyRequests
from controller.services.caller import Caller
from controller.settings import Settings
from controller.shares import BURST_SECONDS, Shares

GREEDY, QUIET = (Caller(name, frozenset({"member"})) for name in ("greedy", "quiet"))


def test_a_project_with_hundreds_of_requests_waiting_leaves_threads_for_another():
    async def scene():
        gate, go, began = Admission(Settings()), threading.Event(), []
        work = [gate.run(GREEDY, lambda: began.append(1) or go.wait(60), writes=True) for _ in range(300)]
        waiting = asyncio.gather(*work)
        try:
            assert await gate.run(QUIET, lambda: len(began), writes=True) <= 2
        finally:
            go.set()
        assert all(await waiting)

    asyncio.run(scene())


def test_too_many_open_requests_or_bytes_are_refused_for_that_project_alone():
    gate = Admission(Settings())
    for size, fitting in ((0, REQUESTS_A_PROJECT), (4 * 2**20, 15)):
        with ExitStack() as open_requests:
            for caller in [GREEDY] * fitting + [QUIET] + [Caller.admin("greedy")]:
                open_requests.enter_context(gate.place(caller, size))
            with pytest.raises(TooManyRequests), gate.place(GREEDY, size):
                pass


def test_a_project_over_its_share_gets_429_with_a_time_while_others_go_on(login, listener, monkeypatch):
    greedy, quiet, admin = login("greedy"), login("quiet"), login("greedy", "admin")
    monkeypatch.setattr(admission, "LONGEST_WAIT_SECONDS", 0.05)
    listener.app.state.admission.shares.charge("greedy", 10 * BURST_SECONDS)

    reply = greedy.post("/v2.0/networks", json={"network": {}})

    assert (reply.status_code, reply.json()["NeutronError"]["type"]) == (429, "HTTPTooManyRequests")
    assert 1 <= int(reply.headers["Retry-After"]) <= 20
    quiet.create("network")
    assert [each["project_id"] for each in admin.list("network")] == ["quiet"]


def test_what_terraform_or_heat_sends_at_once_only_waits(login):
    member = login("red")
    with ThreadPoolExecutor(64) as engine:
        assert len({each["id"] for each in engine.map(lambda _: member.create("network"), range(128))}) == 128


def test_planning_is_charged_only_to_a_project_that_has_just_written(monkeypatch):
    monkeypatch.setattr("controller.shares.time.monotonic", lambda: 1000.0)
    shares = Shares(0.25)
    shares.charge("writer", 0, wrote=True)
    shares.charge("reader", 0)

    shares.charge_for_planning(1000.0, dict.fromkeys(("writer", "reader", "absent"), BURST_SECONDS + 1))

    assert [shares.rest_of(name) for name in ("writer", "reader", "absent")] == [4, 0, 0]
