"""A client that makes random changes through any process, and keeps a ledger of them."""

import itertools
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from random import Random

from chaos.ledger import Entry, Ledger
from chaos.taps import Taps
from chaos.tenant import Tenant
from controller.lab.api import Api, ApiError, Resource
from controller.lab.errors import LabError
from controller.lab.lab import Lab

# How many of each kind it keeps at most, so that a long run costs no more than a short one.
MOST = {"network": 2, "subnet": 2, "port": 8, "router": 1, "floatingip": 2, "security_group_rule": 4}
_PATIENCE_SECONDS = 1.0
_LONGEST_PAUSE_SECONDS = 0.2
_UNAVAILABLE = 503


class Writer:
    def __init__(
        self, number: int, seed: int, lab: Lab, tenant: Tenant, urls: list[str], cleanup: ExitStack
    ) -> None:
        self._number, self._lab, self._tenant = number, lab, tenant
        self._random = Random(f"{seed} {number}")
        self._serials = itertools.count()
        self._apis = [Api(url, lab.mgmt) for url in urls]
        for api in self._apis:
            cleanup.enter_context(api.http).timeout = _PATIENCE_SECONDS
        self._taps = Taps(lab, f"writer{number}", self._random)
        self.ledger = Ledger(f"writer{number}")
        self.outcomes: Counter[str] = Counter()
        self.server_errors: list[str] = []
        # Whoever holds this keeps it from writing.
        self.turn = threading.Lock()

    def step(self) -> None:
        with self.turn:
            kind = self._random.choices(list(MOST), list(MOST.values()))[0]
            entries = list(self.ledger.entries[kind].values())
            if self._random.random() >= len(entries) / MOST[kind]:
                self._create(kind)
            else:
                self._random.choice((self._update, self._delete))(self._random.choice(entries))
        time.sleep(self._random.uniform(0, _LONGEST_PAUSE_SECONDS))

    def _create(self, kind: str) -> None:
        fields = self._stamp() | self._new_fields(kind)

        def create(api: Api) -> None:
            made = api.create(kind, **fields)
            self.ledger.note_created(kind, made)
            if node := made.get("binding:host_id"):
                self._taps.plug(made["id"], node)

        self._send(create)

    def _new_fields(self, kind: str) -> Resource:
        tenant, choose = self._tenant, self._random.choice
        shared = choose(tenant.networks)["id"]
        match kind:
            case "subnet":
                cidr = f"10.{self._number}.{self._random.randrange(256)}.0/24"
                network = self._any("network")
                return {"network_id": network, "cidr": cidr, "ip_version": 4, "enable_dhcp": False}
            case "port":
                host = choose(["", *self._lab.nodes])
                network = choose((shared, self._any("network") or shared))
                groups = [tenant.group["id"]]
                return {"network_id": network, "binding:host_id": host, "security_groups": groups}
            case "router":
                return {"external_gateway_info": {"network_id": tenant.public["id"]}}
            case "floatingip":
                return {"floating_network_id": tenant.public["id"], "port_id": self._any("port")}
            case "security_group_rule":
                port = self._random.randrange(1, 65536)
                rule = {"direction": "ingress", "protocol": "tcp", "security_group_id": tenant.group["id"]}
                remote = choose((None, tenant.group["id"]))
                return rule | {"port_range_min": port, "port_range_max": port, "remote_group_id": remote}
        return {}

    def _update(self, entry: Entry) -> None:
        if entry.kind == "security_group_rule":
            return
        if entry.kind == "port" and self._random.choice((True, False)):
            router = self._random.choice((self._tenant.router["id"], self._any("router")))
            if router and entry.promised["network_id"] in self.ledger.entries["network"]:
                self._attach(entry, router)
                return
        fields = self._stamp()
        if entry.kind in ("network", "port", "router"):
            fields["admin_state_up"] = self._random.random() < 0.75
        self._change(entry, fields, lambda api: api.update(entry.kind, entry.id, **fields))

    def _attach(self, port: Entry, router: str) -> None:
        fields = {"device_id": router}
        self._change(
            port, fields, lambda api: api.act("router", router, "add_router_interface", port_id=port.id)
        )

    def _change(self, entry: Entry, fields: Resource, request: Callable[[Api], object]) -> None:
        outcome = self._send(request)
        if outcome == "acknowledged":
            entry.promised |= fields
        elif outcome == "unanswered":
            entry.doubtful.append(fields)

    def _delete(self, entry: Entry) -> None:
        subnets = self.ledger.entries["subnet"].values()
        if any(subnet.promised["network_id"] == entry.id for subnet in subnets):
            return

        def delete(api: Api) -> None:
            if entry.kind == "port" and (router := api.get("port", entry.id)["device_id"]):
                api.act("router", router, "remove_router_interface", port_id=entry.id)
            else:
                api.delete(entry.kind, entry.id)

        outcome = self._send(delete)
        if outcome == "acknowledged":
            self.ledger.note_deleted(entry)
        elif outcome == "unanswered":
            entry.may_be_gone = True

    def _send(self, request: Callable[[Api], object]) -> str:
        try:
            request(self._random.choice(self._apis))
            outcome = "acknowledged"
        except ApiError as error:
            # The database may have gone away just after the commit.
            outcome = "refused" if error.status < 500 else "unanswered"
            if error.status >= 500 and error.status != _UNAVAILABLE:
                self.server_errors.append(str(error))
        except LabError:
            outcome = "unanswered"
        self.outcomes[outcome] += 1
        return outcome

    def _any(self, kind: str) -> str | None:
        return self._random.choice(list(self.ledger.entries[kind]) or [""]) or None

    def _stamp(self) -> Resource:
        return {"description": f"{self.ledger.owner} {next(self._serials)}"}
