"""examples/blocklist, built and installed as docs/develop/plugins.md says."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import grpc
import pytest
import sqlalchemy as sa
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.json_format import MessageToDict, ParseDict
from google.protobuf.message_factory import GetMessageClass
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from controller.lab.lab import Lab
from controller.lab.openvswitch import Datapath
from controller.store.database import Database
from tests.support.asking import ask, trace
from tests.support.client import Client, refused
from tests.support.cloud import Cloud
from tests.support.forking import run_baryon
from tests.support.guarded import guarded_server
from tests.support.manual import DOCS, RELEASED, both
from tests.support.server import Server

ROOT = Path(__file__).parents[3]


def baryon(*words, **variables):
    done = run_baryon(*words, **variables)
    assert not done.returncode, done.stderr
    return done


def python(*words, **variables):
    done = subprocess.run(
        [sys.executable, *map(str, words)], env=os.environ | variables, capture_output=True, text=True
    )
    assert not done.returncode, done.stderr
    return done


def commands_of(page):
    return re.findall(r"^python (-m .*)", page.read_text(), re.MULTILINE)


def example():
    folder = ROOT / "examples/blocklist"
    paths = folder / "pyproject.toml", *folder.glob("blocklist/*.py")
    files = {str(path.relative_to(folder)): path.read_text() for path in paths}
    return files, commands_of(DOCS / "develop/plugins.md")


def released_example():
    page = RELEASED / "extending.md"
    return dict(re.findall(r"```\w+\n# (\S+\.\w+)\n(.*?)```", page.read_text(), re.DOTALL)), commands_of(page)


def install(files, folders):
    source, site = folders.mktemp("source"), folders.mktemp("site")
    for name, text in files.items():
        (source / name).parent.mkdir(exist_ok=True)
        (source / name).write_text(text)
    python(
        "-m", "pip", "install", "--no-index", "--no-deps", "--no-build-isolation", "--target", site, source
    )
    return site


@pytest.fixture(scope="module", params=both(example(), released_example()))
def site(request, tmp_path_factory):
    files, commands = request.param
    site = install(files, tmp_path_factory)
    for command in commands:
        python(*command.split(), PYTHONPATH=str(site))
    assert (site / "blocklist/migrations/0001_add_blocklists.py").exists()
    return site


def test_its_flows_come_and_go_and_can_be_traced(open_vswitch, site, tmp_path):
    with Lab.up(tmp_path, nodes=1, datapath=Datapath.DUMMY, settings={"plugins": "none"}) as lab:
        cloud = Cloud(lab)
        network = cloud.network("10.0.0.0/24")
        web, db, mail = (cloud.guest(network, name=name) for name in ("web", "db", "mail"))
        without_plugins = cloud.tables()

        def restart(plugins, **variables):
            lab.plan.environment.update(PYTHONPATH=f"{ROOT}:{site}", BARYON_PLUGINS=plugins, **variables)
            cloud.kill("controller1")
            cloud.start("controller1")

        restart("blocklist")
        blocklist = cloud.create("blocklist", name="secrets", prefixes=[f"{db.ip}/32"])
        cloud.converge()
        assert cloud.tables() == without_plugins

        cloud.update(web.port, blocklist_id=blocklist.id)
        at_db, at_mail = db.capture(), mail.capture()
        blocked = web.send_to(db)
        at_mail.wait_for(web.send_to(mail))
        at_db.wait_for(mail.send_to(db))
        assert at_db.never_sees(blocked)
        assert f"{db.ip} is on blocklist secrets" in trace(cloud, "web", "db")["verdict"]
        assert trace(cloud, "web", "mail")["delivered"]
        assert "drop (blocklisted)" in str(ask(cloud, "flows", node="hv1", table="blocklist"))
        metrics = cloud.api.http.get("/metrics").text
        assert "blocklist_ports 1.0" in metrics and 'baryon_drops_total{reason="blocklisted"}' in metrics

        restart("none", BARYON_ALLOW_DISABLED_PLUGINS_IN_USE="true")
        assert cloud.tables() == without_plugins
        assert "blocklist_id" not in cloud.api.get("port", web.port.id)
        cloud.delete(web.port)
        restart("blocklist")
        cloud.delete(blocklist)
        assert "Traceback" not in lab.controllers["controller1"].server.log.read_text()


def by_reflection(guarded, project):
    pool = DescriptorPool(ProtoReflectionDescriptorDatabase(guarded.channel))

    def call(name, /, **fields):
        service, _, method = f"baryon.v1.{name}".rpartition(".")
        method = pool.FindServiceByName(service).methods_by_name[method]
        request, reply = map(GetMessageClass, (method.input_type, method.output_type))
        stub = guarded.channel.unary_stream(
            f"/{service}/{method.name}", request.SerializeToString, reply.FromString
        )
        token = [("x-auth-token", guarded.token(project, "member"))]
        first = next(stub(ParseDict(fields, request()), metadata=token, timeout=60))
        return MessageToDict(first, preserving_proto_field_name=True)

    return call


def dump(url):
    database, tables = Database(url, timeout=10), sa.MetaData()
    with database.connect() as connection:
        tables.reflect(connection, only=lambda name, _: "block" in name, resolve_fks=False)
        found = {
            name: (
                connection.execute(sa.select(table)).all(),
                {each.name for each in (*table.constraints, *table.indexes)},
                [each.ondelete for each in sorted(table.foreign_keys, key=str)],
            )
            for name, table in tables.tables.items()
        }
    database.close()
    return found


def test_it_gets_rest_grpc_permissions_quotas_and_backups(site, tmp_path, postgresql):
    settings = {"PLUGINS": "BlockList", "BLOCKLIST_MOST_PREFIXES": "1", "DEFAULT_QUOTAS": '{"blocklist": 1}'}
    variables = {f"BARYON_{name}": value for name, value in settings.items()}
    with guarded_server(tmp_path, PYTHONPATH=str(site), **variables) as guarded:
        red, blue = (
            Client(
                base_url=guarded.server.url,
                headers={"X-Auth-Token": guarded.token(name, "member")},
                trust_env=False,
            )
            for name in ("red", "blue")
        )
        assert "blocklist" in [each["alias"] for each in red.list("extension")]
        assert "/v2.0/blocklists" in red.call("GET", "/openapi.json")["paths"]
        with refused("400.*at most 1"):
            red.create("blocklist", prefixes=["10.0.0.0/8", "10.1.0.0/16"])
        rpc = by_reflection(guarded, "red")
        blocklist = rpc("blocklist.BlocklistService.Create", blocklist={"prefixes": ["10.0.0.1/8"]})
        assert red.show("blocklist", blocklist)["prefixes"] == blocklist["prefixes"] == ["10.0.0.0/8"]
        with pytest.raises(grpc.RpcError, match="Quota exceeded"):
            rpc("blocklist.BlocklistService.Create")
        assert red.show("quota", {"id": "red"})["blocklist"] == 1
        [event] = rpc("WatchService.Watch", collections=["blocklists"])["events"]
        assert event["plugin_resource"]["id"] == blocklist["id"]

        with refused("404 BlocklistNotFound"):
            blue.create("port", network_id=blue.create("network")["id"], blocklist_id=blocklist["id"])
        assert not blue.list("port")
        on_network, added = {"network_id": red.create("network")["id"]}, {"blocklist_id": blocklist["id"]}
        plain, port = red.create("port", **on_network), red.create("port", **on_network | added)
        assert (plain["blocklist_id"], port["blocklist_id"]) == (None, blocklist["id"])
        assert [each["id"] for each in red.list("port", f"blocklist_id={blocklist['id']}")] == [port["id"]]
        changed = rpc("PortService.Update", id=plain["id"], port={"plugin_fields": added})
        assert (
            changed["plugin_fields"] == added and int(changed["revision_number"]) > plain["revision_number"]
        )
        assert "plugin_fields" not in rpc("PortService.Update", id=plain["id"], update_mask="blocklistId")
        with refused("409 BlocklistInUse"):
            red.remove("blocklist", blocklist)

    # Where the plugin is not even installed.
    first, second = guarded.server.flags["database"], postgresql.new_database()
    with Server(tmp_path) as without:
        assert without.exit_code() == 2 and "one that is off (blocklist) is in use" in without.log
    baryon("db", "restore", tmp_path / "baryon.db", "--database", second)
    baryon("db", "backup", tmp_path / "backup.db", "--database", second)
    assert dump(first) == dump(second) == dump(f"sqlite:///{tmp_path}/backup.db")
    assert len(dump(second)["blocked_ports"][0]) == 1
    said = baryon("db", "upgrade", "--database", second, PYTHONPATH=str(site)).stdout
    assert "was already at" in said and "blocklist 0001" in said


def test_it_serves_as_it_was_shipped_for_the_first_release(tmp_path_factory, tmp_path):
    files, _ = released_example()
    site = install(files, tmp_path_factory)
    shutil.copytree(RELEASED / "blocklist", site / "blocklist", dirs_exist_ok=True)

    with guarded_server(tmp_path, PYTHONPATH=str(site), BARYON_PLUGINS="blocklist") as guarded:
        rpc = by_reflection(guarded, "red")
        blocklist = rpc("blocklist.BlocklistService.Create", blocklist={"prefixes": ["10.0.0.0/8"]})
        network, added = rpc("NetworkService.Create"), {"blocklist_id": blocklist["id"]}
        port = rpc("PortService.Create", port={"network_id": network["id"], "plugin_fields": added})

        assert rpc("PortService.Get", id=port["id"])["plugin_fields"] == added
        assert rpc("blocklist.BlocklistService.Get", id=blocklist["id"])["prefixes"] == ["10.0.0.0/8"]


@pytest.mark.parametrize(
    ("variable", "cause"),
    [
        ({"BARYON_PLUGINS": "blocklists"}, "'blocklists' is not installed. These are: bgp, blocklist"),
        ({"BARYON_BLOCKLIST_MOST_PREFIXES": "many"}, "plugin.blocklist.most_prefixes: "),
    ],
)
def test_a_wrong_setting_is_named(site, tmp_path, variable, cause):
    variables = {"PYTHONPATH": str(site), "BARYON_PLUGINS": "blocklist"} | variable
    done = run_baryon("serve", f"--database=sqlite:///{tmp_path}/db", **variables)
    assert done.returncode == 2 and cause in done.stderr and not list(tmp_path.iterdir())
