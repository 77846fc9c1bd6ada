"""OpenStack's control plane. All of it runs on `mgmt`."""

import shutil
from functools import partial
from pathlib import Path

from controller.lab.host import Host
from controller.lab.plan import NOVA_PORT
from stack.layout import (
    BARYON_CA,
    ETC,
    KEYSTONE_URL,
    MGMT,
    REGION,
    STATE,
    VENV,
    password,
    template,
    write,
    write_nova_conf,
)
from stack.programs import listens, logs, run, start, together

GLANCE_PORT, PLACEMENT_PORT, COMPUTE_PORT = 9292, 8778, 8774
ENDPOINTS = {
    "image": f"http://{MGMT}:{GLANCE_PORT}",
    "placement": f"http://{MGMT}:{PLACEMENT_PORT}",
    "compute": f"http://{MGMT}:{COMPUTE_PORT}/v2.1",
}
_DATABASES = ("keystone", "glance", "placement", "nova", "nova_api", "nova_cell0", "neutron")


class Services:
    def __init__(self, host: Host) -> None:
        self._host, self._etc = host, host.folder / "etc"
        self._nova_conf = f"--config-file={self._etc}/nova/nova.conf"

    def start_mariadb(self) -> None:
        options = "--no-defaults", "--user=root", f"--datadir={STATE}/mariadb"
        run(self._host, "mariadb-install-db", *options, "--skip-name-resolve", "--skip-test-db")
        start(
            *(self._host, "mariadb", "mariadbd", *options, f"--socket={STATE}/mariadb.sock"),
            *(f"--bind-address={MGMT}", "--skip-grant-tables", "--skip-name-resolve"),
            *("--character-set-server=utf8", "--innodb-flush-log-at-trx-commit=0", "--debug-no-sync"),
            ready=listens(MGMT, 3306),
        )
        statements = "".join(f"CREATE DATABASE {name};" for name in _DATABASES)
        run(self._host, "mariadb", "--no-defaults", f"--host={MGMT}", f"--execute={statements}")

    def start_rabbitmq(self) -> None:
        home = STATE / "rabbitmq"
        settings = write(home / "rabbitmq.conf", f"default_user = stack\ndefault_pass = {password()}\n")
        variables = {
            "HOME": str(home),
            "RABBITMQ_CONFIG_FILE": str(settings),
            "RABBITMQ_MNESIA_BASE": str(home),
            "RABBITMQ_LOGS": "-",
            # One scheduler, which sleeps when it has nothing to do.
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+S 1:1 +sbwt none +sbwtdcpu none +sbwtdio none",
        }
        server = "/usr/lib/rabbitmq/bin/rabbitmq-server"
        start(self._host, "rabbitmq", server, env=variables, ready=listens(MGMT, 5672))

    def start_keystone(self) -> None:
        manage = partial(run, self._host, VENV / "bin/keystone-manage", self._configure("keystone.conf"))
        owner = "--keystone-user=root", "--keystone-group=root"
        together(partial(manage, "db_sync"), partial(manage, "fernet_setup", *owner))
        urls = (f"--bootstrap-{interface}-url={KEYSTONE_URL}" for interface in ("public", "internal"))
        together(
            partial(
                manage,
                *(
                    "bootstrap",
                    f"--bootstrap-password={password()}",
                    f"--bootstrap-region-id={REGION}",
                    *urls,
                ),
            ),
            partial(self.serve, "keystone", "keystone.wsgi.api", 5000),
        )

    def start_glance(self) -> None:
        run(self._host, VENV / "bin/glance-manage", self._configure("glance-api.conf"), "db", "sync")
        self.serve("glance", "glance.wsgi.api", GLANCE_PORT)

    def start_placement(self) -> None:
        self._configure("placement.conf")
        self.serve("placement", "placement.wsgi.api", PLACEMENT_PORT)

    def prepare_nova(self) -> None:
        write_nova_conf(self._host.folder, self._host.name, MGMT)
        shutil.copy(VENV / "etc/nova/api-paste.ini", self._etc / "nova")
        self.nova_manage("api_db", "sync")
        together(
            partial(self.nova_manage, "cell_v2", "map_cell0"),
            partial(self.nova_manage, "cell_v2", "create_cell", "--name=cell1"),
        )
        self.nova_manage("db", "sync")

    def start_nova_worker(self, name: str) -> None:
        started = logs(self._host, f"nova-{name}", f"Starting {name} node")
        start(self._host, f"nova-{name}", VENV / f"bin/nova-{name}", self._nova_conf, ready=started)

    def start_nova_apis(self) -> None:
        together(
            partial(self.serve, "nova-api", "nova.wsgi.osapi_compute", COMPUTE_PORT),
            partial(self.serve, "nova-metadata", "nova.wsgi.metadata", NOVA_PORT),
        )

    def start_horizon(self, *inherited_sockets: str) -> None:
        variables = {"OS_AUTH_URL": KEYSTONE_URL, "OS_CACERT": str(BARYON_CA)}
        self.serve("horizon", "openstack_dashboard.wsgi", 80, *inherited_sockets, **variables)

    def nova_manage(self, *words: str) -> None:
        run(self._host, VENV / "bin/nova-manage", self._nova_conf, *words)

    def _configure(self, name: str) -> str:
        service = Path(name).stem.removesuffix("-api")
        return f"--config-file={write(self._etc / service / name, template(name))}"

    def serve(self, name: str, module: str, port: int, *sockets: str, **variables: str) -> None:
        project = name.partition("-")[0]
        variables[f"OS_{project.upper()}_CONFIG_DIR"] = str(self._etc / project)
        server = VENV / "bin/python", "-P", ETC / "serve.py", module, f"{MGMT}:{port}", *sockets
        start(self._host, name, *server, env=variables, ready=listens(MGMT, port))
