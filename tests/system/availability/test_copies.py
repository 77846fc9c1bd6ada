"""A copy of the database leaves the nodes alone until it is told to take them."""

import asyncio
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing

import pytest

from controller.lab.api import Api, ApiError
from controller.lab.control_plane import Controller
from controller.lab.pair import flows_written_since
from controller.lab.plan import MANAGEMENT
from controller.lab.waiting import wait_until
from controller.southbound.openflow.bridge import BridgeLink
from controller.southbound.openflow.connection import Connection
from controller.store import transfer
from controller.store.election import ControllerInfo
from controller.store.errors import DatabaseIsCopy
from controller.store.store import Store
from tests.support.databases import on_both_databases
from tests.support.server import free_address
from tests.system.availability.test_data import converge, create, db, first, ovs, serve

__all__ = ["first", "ovs", "serve"]


def may_lead(url):
    with closing(Store(url)) as store, closing(store.election(ControllerInfo("tcp:one", "one"))) as election:
        store.migrate()
        try:
            return election.hold_round(stand=True).lease_seconds > 0
        except DatabaseIsCopy:
            return False


def problems(server):
    return " ".join(
        each for node in server.http.get("/baryon/v1/status").json()["nodes"] for each in node["problems"]
    )


@on_both_databases
def test_no_controller_leads_on_a_copy_however_it_was_made(database_url, tmp_path, request):
    assert may_lead(database_url)
    transfer.back_up(database_url, backup := tmp_path / "backup.db")
    transfer.restore(backup, restored := f"sqlite:///{tmp_path}/restored.db", replace=False)
    if database_url.startswith("sqlite"):
        plain = f"sqlite:///{shutil.copy(database_url.removeprefix('sqlite:///'), tmp_path / 'plain.db')}"
    else:
        server = request.getfixturevalue("postgresql")
        dump = subprocess.check_output([server.programs / "pg_dump", database_url])
        load = [server.programs / "psql", "-Xq", "-v", "ON_ERROR_STOP=1", plain := server.new_database()]
        subprocess.run(load, input=dump, stdout=subprocess.DEVNULL, check=True)

    assert not [url for url in (f"sqlite:///{backup}", restored, plain) if may_lead(url)]
    assert may_lead(database_url)
    transfer.take_over(plain, keep_tokens=None)
    assert may_lead(plain)


def test_a_drill_costs_no_packet_and_the_database_that_was_told_last_has_the_nodes(cloud, tmp_path):
    lab, network = cloud.lab, cloud.network("10.0.0.0/24")
    web, original = cloud.guest(network, on="hv1"), lab.controllers["controller1"].database_url
    spare = Controller(lab.site, lab.plan, 2)
    spare.database_url = f"sqlite:///{tmp_path}/copy.db"
    transfer.back_up(original, tmp_path / "backup.db")
    transfer.restore(tmp_path / "backup.db", spare.database_url, replace=False)
    newer = cloud.guest(network, on="hv2")
    assert web.pings(newer.ip)
    copy = Api(spare.url, lab.mgmt)

    def take_back():
        transfer.take_over(original, keep_tokens=None)
        wait_until(lambda: not any(each["problems"] for each in status(lab.api)["nodes"]), "the nodes back")
        lab.api.converge()

    def status(api):
        return api.call("GET", "/baryon/v1/status")

    def stands_back(api):
        return all("db take-over" in "".join(each["problems"]) for each in status(api)["nodes"])

    try:
        with web.keeps_pinging(newer.ip) as ping:
            began = time.monotonic()
            spare.build(lab.wires)
            wait_until(lambda: copy.answers("/readyz") and stands_back(copy), "the copy to see the nodes")
            assert status(copy)["role"] == "copy" and copy.get("port", web.port.id)
            with pytest.raises(ApiError, match=r"is a copy.*baryon db take-over"):
                copy.converge()
            cloud.converge()
        assert ping.sent and not ping.lost
        assert not flows_written_since(cloud.node("hv2").ovs, ("br-int",), began)

        cloud.cleanup.callback(take_back)
        assert db("take-over", "--database", spare.database_url).returncode == 0
        wait_until(lambda: stands_back(lab.api), "the original to stand back")
        wait_until(lambda: not web.pings(newer.ip), "the cloud to be as in the backup")
        take_back()
        wait_until(lambda: stands_back(copy) and web.pings(newer.ip), "the cloud to be the original's")
    finally:
        copy.http.close()
        spare.run("ip", "link", "delete", "dev", MANAGEMENT, check=False)
        spare.remove()


def test_a_clone_that_takes_itself_for_the_original_leaves_a_node_to_it(first, serve, ovs, tmp_path):
    """As when a whole disk is copied, and the file's path and inode with it."""
    file = tmp_path / "clone.db"
    with (
        closing(sqlite3.connect(tmp_path / "first/baryon.db")) as live,
        closing(sqlite3.connect(file)) as clone,
    ):
        live.backup(clone)
        [(home,)] = clone.execute("SELECT home FROM cloud")
    same_place = f"import controller.store.home as h; h.place_of = lambda _: {home!r}"
    program = ("-c", f"{same_place}; from controller.cli.main import main; main()")
    wait_until(
        lambda: "true" in ovs.vsctl("--columns=is_connected", "list", "Controller"), "OVSDB to show it"
    )
    began = time.monotonic()

    clone = serve("clone", program=program, database=f"sqlite:///{file}", openflow=free_address())
    clone.answers("/readyz")
    wait_until(lambda: f"connected to tcp:{first.flags['openflow']}" in problems(clone), "it to stand back")
    create(first, "network")
    converge(first)
    assert ovs.vsctl("get-controller", "br-int").split() == [f"tcp:{first.flags['openflow']}"]
    assert not flows_written_since(ovs, ("br-int",), began)

    # It is also how a controller that has moved to another address gets its nodes.
    first.close()
    converge(clone)


def test_a_leader_that_a_later_generation_has_shut_out_recovers_by_itself(first, ovs):
    async def usurp():
        connection = await Connection.to_socket(ovs.folder / "br-int.mgmt", patience=30)
        link = await BridgeLink.identify(connection)
        await link.take_role(2**60, master=True)
        connection.close()

    asyncio.run(usurp())
    port = create(first, "port", network_id=first.network_id)
    ovs.vsctl("set", "Interface", "tap", f"external_ids:iface-id={port['id']}")

    def status():
        return first.http.get(f"/v2.0/ports/{port['id']}").json()["port"]["status"]

    wait_until(lambda: status() == "ACTIVE", "the leader to write to the switch again")
