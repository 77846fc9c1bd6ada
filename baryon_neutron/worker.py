"""Runs in neutron-periodic-workers: acts on Baryon's news, and resyncs."""

import threading
import time
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

from neutron.db import provisioning_blocks
from neutron.worker import NeutronBaseWorker
from neutron_lib import constants, context, exceptions
from neutron_lib.api.definitions import portbindings
from neutron_lib.callbacks import resources
from neutron_lib.db import api as db_api
from neutron_lib.plugins import constants as plugins
from neutron_lib.plugins import directory
from oslo_config import cfg
from oslo_db.exception import DBReferenceError
from oslo_log import log as logging

from baryon_neutron import dhcp, link, trunks
from baryon_neutron.client import ROOT, Refused, Unreachable
from baryon_neutron.sync import Item, StrangeDatabase

log = logging.getLogger(__name__)

_LISTEN_SECONDS = 5


class Follower(NeutronBaseWorker):
    """Each of Neutron's hosts has one, and Baryon gives one at a time the turn."""

    def __init__(self) -> None:
        super().__init__(worker_process_count=0, desc="Baryon's follower")
        self._has_turn, self._complaint = False, ""
        self._everything_at = 0.0
        # By network, oldest first. Ports are slow to make, and instances that boot must not wait behind them.
        self._dhcp_ports: dict[str, tuple[int, int]] = {}

    def start(self, **options: object) -> None:
        super().start(**options)
        self._stopped, self._resync_due, self._dhcp_due = (threading.Event() for _ in range(3))
        for step in (self._listen, self._provide_dhcp_ports, self._resync):
            threading.Thread(target=self._repeat, args=[step], daemon=True).start()
        log.info("Baryon's follower has started")

    def stop(self) -> None:
        self._stopped.set()

    def wait(self) -> None:
        self._stopped.wait()

    def reset(self) -> None:
        """It has no settings that change while it runs."""

    def _repeat(self, step: Callable[[], None]) -> None:
        said = ""
        while not self._stopped.is_set():
            try:
                step()
                said = ""
            except Exception as error:
                if said != (said := str(error)):
                    expected = isinstance(error, Refused | Unreachable | StrangeDatabase)
                    log.warning("%s", error, exc_info=not expected)
                self._stopped.wait(1)

    def _listen(self) -> None:
        asked = {"listener": cfg.CONF.host, "complaint": self._complaint[:1000]}
        try:
            seconds = _LISTEN_SECONDS if self._has_turn else 1
            news = link.sync().client.call("GET", f"{ROOT}/news", **asked, seconds=seconds)
        except (Refused, Unreachable):
            self._has_turn = False
            raise
        had_turn, self._has_turn = self._has_turn, news["your_turn"]
        if self._has_turn and not had_turn:  # one side or the other has been away
            self._everything_at = 0.0
            self._resync_due.set()
        self._dhcp_ports.update(news["dhcp_ports"])
        self._dhcp_due.set()
        for each in news["statuses"]:
            _try(partial(_set_status, news=each), f"{each['kind']} {each['id']}")

    def _provide_dhcp_ports(self) -> None:
        self._dhcp_due.wait()
        self._dhcp_due.clear()
        for id_ in list(self._dhcp_ports):
            fewest, most = self._dhcp_ports.pop(id_)
            _try(partial(dhcp.provide_ports, network_id=id_, fewest=fewest, most=most), f"network {id_}")

    def _resync(self) -> None:
        self._resync_due.wait(cfg.CONF.baryon.resync_interval)
        self._resync_due.clear()
        if not self._has_turn:
            return
        try:
            link.sync().resync(everything=False)  # what is known to differ does not wait for the rest
            if (began := time.monotonic()) >= self._everything_at:
                self._everything_at = began + cfg.CONF.baryon.full_resync_interval
                link.sync().resync(everything=True)
                log.info("Compared everything with Baryon in %.1f s", time.monotonic() - began)
        except Exception as error:
            self._complaint, self._everything_at = str(error), 0.0
            raise
        self._complaint = ""


def _try(work: Callable[[Any], None], subject: str) -> None:
    """Baryon tells it again for as long as it is so."""
    try:
        work(context.get_admin_context())
    except (exceptions.NotFound, DBReferenceError):
        log.debug("%s is gone", subject)
    except Exception as error:
        if db_api.is_retriable(error) or isinstance(error, exceptions.SubnetInUse):
            log.debug("%s has changed meanwhile", subject)
            return
        is_expected = isinstance(error, exceptions.NeutronException)
        _warn_once(f"Baryon's news of {subject} must wait: {error}", is_expected, time.time() // 3600)


@lru_cache(maxsize=1000)
def _warn_once(text: str, is_expected: bool, hour: float) -> None:
    """A project can keep a cause up for ever, such as a subnet with no room for its DHCP servers."""
    log.warning("%s", text, exc_info=not is_expected)


def _set_status(admin: Any, news: Item) -> None:
    kind, id_, status = news["kind"], news["id"], news["status"]
    for item in link.sync().source.read(kind, "id", [id_]):
        # News of another revision may be of another host. A push brings newer.
        if item["revision_number"] == news["revision"] and item["status"] != status:
            if kind == "port":
                _set_port_status(admin, item, status)
                return
            if kind == "floatingip":
                directory.get_plugin(plugins.L3).update_floatingip_status(admin, id_, status)
            else:
                trunks.mark_subports(admin, item)
                directory.get_plugin("trunk").update_trunk(admin, id_, {"trunk": {"status": status}})
        link.push(admin, {kind: [id_]})


def _set_port_status(admin: Any, port: Item, status: str) -> None:
    plugin, block = directory.get_plugin(), (port["id"], resources.PORT, provisioning_blocks.L2_AGENT_ENTITY)
    if status != constants.PORT_STATUS_ACTIVE or port["device_owner"].startswith(
        constants.DEVICE_OWNER_NETWORK_PREFIX
    ):
        plugin.update_port_status(admin, port["id"], status)  # Baryon binds routers and servers itself
    elif port[portbindings.VIF_TYPE] == portbindings.VIF_TYPE_OVS:
        provisioning_blocks.provisioning_complete(admin, *block)
    elif port[portbindings.HOST_ID]:
        plugin.get_bound_port_context(admin, port["id"])  # binds it again, as it failed while Baryon was away
