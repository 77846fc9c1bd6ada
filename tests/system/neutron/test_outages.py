"""Either side is killed during writes, and a resync repairs the difference."""

import itertools
import random
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pytest

from controller.lab.api import Api
from controller.lab.errors import LabError
from controller.lab.waiting import wait_until
from stack.cloud import connect
from stack.layout import MGMT
from stack.neutron import NEUTRON_URL
from stack.programs import logs, run

MANY = 10_000


@contextmanager
def writing(cloud, network, group):
    """Four clients change the same few resources, through both of Neutron's processes."""
    with_token = Api(NEUTRON_URL, cloud.lab.mgmt)
    with_token.http.headers["X-Auth-Token"] = connect("admin").auth_token
    own, shared = {"project_id": cloud.project_id}, cloud.port(network)
    stop, done = threading.Event(), []

    def write(seed):
        api, chance, ports = (cloud.api, with_token)[seed % 2], random.Random(seed), []
        for number in itertools.takewhile(lambda _: not stop.is_set(), range(1000)):
            with suppress(LabError):
                api.update("port", shared.id, name=f"{seed}-{number}")
                address = [{"ip_address": f"10.0.0.{chance.randrange(100, 110)}"}]
                if ports and chance.random() < 0.6:
                    api.delete("port", ports.pop()["id"])
                ports.append(api.create("port", network_id=network.id, fixed_ips=address, **own))
            with suppress(LabError):
                span = dict.fromkeys(("port_range_min", "port_range_max"), 1000 + seed * 1000 + number)
                fields = {"security_group_id": group.id, "direction": "ingress", "protocol": "udp"}
                api.delete(
                    "security_group_rule", api.create("security_group_rule", **fields, **span, **own)["id"]
                )
                done.append(number)
            stop.wait(0.1)

    def go_on():
        goal = len(done) + 8
        wait_until(lambda: len(done) >= goal, "more writes")

    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(write, seed) for seed in range(4)]
        try:
            yield go_on
        finally:
            stop.set()
    for each in writers:
        each.result()


def sql(cloud, statements):
    return run(
        cloud.neutron.mgmt, "mariadb", "--no-defaults", f"--host={MGMT}", "neutron", f"--execute={statements}"
    )


@pytest.mark.parametrize("side", ["baryon", "neutron"])
def test_a_side_is_killed_during_writes(cloud, side):
    network, group = cloud.network("10.0.0.0/24"), cloud.security_group()
    web, db = (
        cloud.guest(network, "10.0.0.5"),
        cloud.guest(network, "10.0.0.6", on="hv2", security_groups=[group.id]),
    )
    cloud.rule(group, protocol="icmp")
    rule = cloud.rule(group, protocol="tcp")
    assert web.tcp(db)

    with web.keeps_pinging(db.ip) as pings, writing(cloud, network, group) as go_on:
        go_on()
        if side == "baryon":
            cloud.kill("controller1")
            cloud.delete(rule)
            late = cloud.port(network, "10.0.0.7", on="hv1")
            go_on()
            cloud.start("controller1")
        else:
            late = cloud.port(network, "10.0.0.7", on="hv1")
            for each in (*cloud.neutron.apis, cloud.neutron.workers):
                each.kill()
            # As if a process had died between its commit and its push.
            sql(cloud, f"DELETE FROM securitygrouprules WHERE id = '{rule.id}'")
            cloud.neutron.start()
        go_on()
    assert pings.sent and not pings.lost

    cloud.wait_until_alike()
    cloud.converge()
    assert not web.tcp(db, 81)
    assert cloud.plug(late, "hv1").pings(db.ip)


def test_a_neutron_on_the_wrong_database_changes_nothing(cloud):
    network, neutron = cloud.network("10.0.0.0/24"), cloud.neutron
    web, db = cloud.guest(network), cloud.guest(network, on="hv2")
    cloud.wait_until_alike()
    _heading, *tables = sql(cloud, "SHOW TABLES").split()
    tables.remove("baryon_identity")
    sql(cloud, "CREATE DATABASE other;" + "".join(f"CREATE TABLE other.{t} LIKE {t};" for t in tables))

    def held():
        kinds = "network", "subnet", "port", "security_group", "security_group_rule"
        return {each["id"] for kind in kinds for each in cloud.baryon_api.list(kind)}

    def move(old, new):
        for each in (*neutron.apis, neutron.workers):
            each.kill()
        for path in (neutron.mgmt.folder / "etc/neutron").glob("neutron-*.conf"):
            path.write_text(re.sub(rf"(?m)^(connection = .*/){old}$", rf"\g<1>{new}", path.read_text()))

    before, refused = held(), logs(neutron.mgmt, neutron.workers.path.name, "[database] connection")
    move("neutron", "other")
    try:
        neutron.start()
        assert cloud.api.list("port") == []
        cloud.api.list("security_group", project_id=cloud.project_id)  # which makes a default one
        wait_until(refused, "Baryon to refuse it", timeout=120)
        assert held() == before
        assert web.pings(db.ip)
    finally:
        move("other", "neutron")
        neutron.start()
        sql(cloud, "DROP DATABASE other")
    assert cloud.guest(network).pings(db.ip)


def test_a_resync_of_ten_thousand_ports_changes_nothing(cloud):
    """They go straight into Neutron's database, since its API would take a quarter of an hour."""
    network, group = cloud.network("10.0.0.0/16"), cloud.security_group({"direction": "egress"})
    cloud.rule(group, remote_group_id=group.id)
    web, db = (
        cloud.guest(network, f"10.0.0.{n + 4}", on=f"hv{n}", security_groups=[group.id]) for n in (1, 2)
    )
    [subnet_id] = cloud.api.get("network", network.id)["subnets"]
    each, id_ = f"FROM seq_1_to_{MANY}", "CONCAT('00000000-0000-4000-8000-', LPAD(seq, 12, '0'))"
    mac = "CONCAT('fa:16:3f:00:', LOWER(INSERT(LPAD(HEX(seq), 4, '0'), 3, 0, ':')))"

    def held():
        return len(cloud.baryon_api.call("GET", "/baryon/v1/neutron/revisions")["revisions"]["port"])

    def remove():
        sql(cloud, "DELETE FROM standardattributes WHERE description = 'many'")
        wait_until(lambda: held() == few, "Baryon to delete the ports", timeout=600)

    few = held()
    cloud.cleanup.callback(remove)
    sql(
        cloud,
        f"""BEGIN; SELECT MAX(id) + 1000 INTO @first FROM standardattributes;
        INSERT INTO standardattributes (id, resource_type, description, created_at, updated_at,
                revision_number)
            SELECT @first + seq, 'ports', 'many', NOW(), NOW(), 1 {each};
        INSERT INTO ports (id, standard_attr_id, project_id, name, network_id, mac_address, admin_state_up,
                status, device_id, device_owner, ip_allocation)
            SELECT {id_}, @first + seq, '{cloud.project_id}', '', '{network.id}', {mac}, 1,
                'DOWN', '', '', 'immediate' {each};
        INSERT INTO ipallocations (port_id, ip_address, subnet_id, network_id)
            SELECT {id_}, INET_NTOA(INET_ATON('10.0.1.0') + seq), '{subnet_id}', '{network.id}' {each};
        INSERT INTO ml2_port_bindings (port_id, vif_type) SELECT {id_}, 'unbound' {each};
        INSERT INTO portsecuritybindings (port_id, port_security_enabled) SELECT {id_}, 1 {each};
        INSERT INTO securitygroupportbindings (port_id, security_group_id) SELECT {id_}, '{group.id}' {each};
        COMMIT""",
    )
    wait_until(lambda: held() == few + MANY, "Baryon to have the ports", timeout=600)
    cloud.converge()

    def state():
        return cloud.baryon_api.call("GET", "/baryon/v1/status")["revision"], cloud.tables()

    before, workers = state(), cloud.neutron.workers
    assert sum(map(len, before[1].values())) > MANY
    workers.kill()
    compared = logs(cloud.neutron.mgmt, workers.path.name, "Compared everything")
    cloud.neutron.start()
    wait_until(compared, "a resync of everything", timeout=600)
    cloud.converge()
    print(re.findall("Compared everything.*", workers.log.read_text())[-1])
    assert state() == before
    assert web.pings(db.ip)
