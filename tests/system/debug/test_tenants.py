"""A tenant may trace between its own ports, and learns nothing else."""

import json

from typer.testing import CliRunner

from controller.cli.main import app
from controller.lab.openvswitch import OpenVSwitch
from controller.lab.waiting import wait_until
from tests.support.server import Server
from tests.support.what_if import Change, what_if

NODE = "secret-node"


def test_a_tenant_learns_nothing_of_nodes_or_other_tenants(open_vswitch, tmp_path):
    (tmp_path / "ovs").mkdir()
    with Server(tmp_path, auth="token") as server, OpenVSwitch(tmp_path / "ovs") as ovs:
        server.answers("/readyz")

        def login(project, role):
            words = ["token", "create", f"--project={project}", f"--role={role}", "--json"]
            made = CliRunner().invoke(app, words, env={"BARYON_DATABASE": server.flags["database"]})
            return {"X-Auth-Token": json.loads(made.stdout)["token"]}

        admin, red = login("operators", "admin"), login("red", "reader")

        def create(kind, root="/v2.0", **fields):
            reply = server.http.post(f"{root}/{kind}s", json={kind: fields}, headers=admin)
            return reply.raise_for_status().json()[kind]

        def guest(name, project, node=NODE, **fields):
            fields = {"network_id": network["id"], "binding:host_id": node} | fields
            port = create("port", name=name, project_id=project, **fields)
            ovs.vsctl(
                "add-port",
                "br-int",
                name,
                "--",
                "set",
                "Interface",
                name,
                "type=dummy",
                f"external_ids:iface-id={port['id']}",
            )
            return port

        def trace(source, target, who=red, **more):
            return server.http.get(
                "/baryon/v1/trace", params={"from": source, "to": target, **more}, headers=who
            )

        create("node", root="/baryon/v1", name=NODE, ovsdb=ovs.ovsdb, tunnel_ip="192.0.2.1")
        wait_until(lambda: "br-int" in ovs.vsctl("list-br"), "the bridges")
        network = create("network", name="commons", shared=True)
        create("subnet", network_id=network["id"], ip_version=4, cidr="10.0.0.0/24", enable_dhcp=False)
        _, db, _ = guest("web", "red"), guest("db", "red"), guest("shut", "red", security_groups=[])
        guest("lost", "red", node="secret-elsewhere")
        theirs = guest("secret-port", "blue")
        create("port", name="web", project_id="blue", network_id=network["id"])
        wait_until(lambda: trace("db", "shut").json()["reason"] == "no_ingress_rule", "the ports")

        def share(kind, resource, action):
            policy = {"object_type": kind, "object_id": resource["id"], "action": action}
            body = {"rbac_policy": policy | {"target_tenant": "red"}}
            server.http.post("/v2.0/rbac-policies", json=body, headers=admin).raise_for_status()

        member = login("red", "member")
        opening = Change.create(
            "security_group_rule", security_group_id=db["security_groups"][0], direction="ingress"
        )
        asked = what_if(server.http, opening, headers=member)
        assert asked.json()["gained"] == []
        assert asked.json()["unjudged"] == [
            "Network commons is shared, and other projects' traffic is not judged."
        ]
        closing = what_if(server.http, Change.update("port", db["id"], security_groups=[]), headers=member)
        assert "web to db, all traffic but udp/68: lost" in closing.text
        assert "secret" not in asked.text + closing.text and theirs["id"] not in asked.text + closing.text
        assert what_if(server.http, opening, headers=red).status_code == 403
        assert what_if(server.http, Change.delete("port", theirs["id"]), headers=member).status_code == 404

        lent = server.http.post(
            "/v2.0/security-groups", json={"security_group": {"name": "lent"}}, headers=admin
        ).json()["security_group"]
        guest("borrower", "red", security_groups=[lent["id"]])
        wait_until(lambda: trace("borrower", "db").json()["reason"] == "no_ingress_rule", "the port")
        assert "lent" not in trace("borrower", "db").text
        share("security_group", lent, "access_as_shared")
        assert "security group lent lets it out" in trace("borrower", "db").text

        private = create("network", name="uplink", project_id="blue")
        create("subnet", network_id=private["id"], ip_version=4, cidr="10.1.0.0/24", enable_dhcp=False)
        for name in ("a", "b"):
            guest(f"{name}-green", "green", network_id=private["id"])
        share("network", private, "access_as_external")
        green = login("green", "reader")
        wait_until(lambda: trace("a-green", "b-green", green).json()["delivered"], "the ports")
        assert "on another project's network" in trace("a-green", "b-green", green).text

        answers = [trace("web", "db"), trace("web", "shut"), trace("web", "lost")]
        ovs.ofctl("add-flow", "br-int", "table=0,priority=9000,actions=drop")
        answers.append(trace("web", "db"))
        delivered, refused, lost, drifted = (answer.json()["verdict"] for answer in answers)
        assert delivered == "Delivered to port db, and the reply comes back."
        assert "port shut has port security and no security group" in refused
        assert "port lost is DOWN" in lost
        assert "fault in the cloud itself" in drifted
        assert not any(word in answer.text for answer in answers for word in ("secret", "br-", "table "))
        assert not any(step["table"] for answer in answers for step in answer.json()["request"])
        assert NODE in trace("db", "shut", admin).text

        address = theirs["fixed_ips"][0]["ip_address"]
        for taken, free in (("secret-port", "no-port"), (theirs["id"], "0" * 32), (address, "10.0.0.200")):
            for one, other in (
                (trace("web", taken), trace("web", free)),
                (trace(taken, "web"), trace(free, "web")),
            ):
                assert (one.status_code, one.text.replace(taken, free)) == (404, other.text)
        ovs.ofctl("--strict", "del-flows", "br-int", "table=0,priority=9000")
        assert "10.0.0.1, the gateway address" in trace("web", "192.0.2.200").json()["verdict"]
        assert trace("192.0.2.200", "192.0.2.201").status_code == 404
        assert trace("web", "db", verbose=True).status_code == 403
        assert trace("web", "db", {}).status_code == 401
        for path in ("flows", "diff", "drops", "overview", "topology?project=blue"):
            assert server.http.get(f"/baryon/v1/{path}", headers=red).status_code == 403
        assert server.http.post("/baryon/v1/repair", headers=red).status_code == 403
        assert server.http.get("/metrics", headers=red).status_code == 403
