"""How trunks are imported."""

from collections.abc import Mapping, Sequence

from baryon_plugins.trunk.api import TrunkService
from baryon_plugins.trunk.model import SUBPORT_OWNER, Subports, Trunk
from baryon_plugins.trunk.subports import check_form
from controller.importing.accepting import AcceptedItem
from controller.importing.inventory import Inventory, adopt_port
from controller.importing.report import Item, Remark
from controller.importing.step import ImportStep
from controller.services.service import Context
from controller.services.validation import Values, parse


def translate(inventory: Inventory) -> None:
    """Neutron's drivers mark a subport only while it is bound, and each in its own way."""
    ports = {port["id"]: port for port in inventory.of("port")}
    for alone in ports.values() if inventory.is_partial else ():
        if alone.get("device_owner") == SUBPORT_OWNER:  # its trunk marks it, when that comes
            adopt_port(alone)
            del alone["device_owner"], alone["device_id"]
    for trunk in inventory.of("trunk"):
        host = ports.get(str(trunk.get("port_id")), {}).get("binding:host_id") or ""
        listed = trunk.get("sub_ports")
        for each in listed if isinstance(listed, list) else ():
            if isinstance(each, dict) and (port := ports.get(str(each.get("port_id")))):
                port.update(
                    {"device_owner": SUBPORT_OWNER, "device_id": trunk["id"], "binding:host_id": host}
                )
                port.pop("binding:profile", None)


class Trunks(ImportStep):
    model = Trunk

    def accept(self, item: Item) -> AcceptedItem:
        accepted = super().accept(item)
        accepted.values["sub_ports"] = parse(Subports, item.get("sub_ports"), "sub_ports")
        check_form(accepted.values["sub_ports"], to_add=True)
        return accepted

    def cut_loose(self, candidate: AcceptedItem, lost: Mapping[str, Remark]) -> AcceptedItem:
        subports = candidate.values["sub_ports"]
        candidate.values["sub_ports"] = tuple(each for each in subports if each.port_id not in lost)
        for other in (lost[each.port_id] for each in subports if each.port_id in lost):
            candidate.losses.append(f"It goes without {other.subject}, which is left out.")
        return super().cut_loose(candidate, lost)

    def create(self, context: Context, requests: Sequence[Values]) -> None:
        context.service(Trunk).add_all(requests)

    def update(self, context: Context, old: Trunk, values: Values) -> None:
        service, wanted = TrunkService(context), set(values["sub_ports"])
        held = set(service.derive([old])[0]["sub_ports"])
        service.leave([each.port_id for each in held - wanted])
        service.join(old, list(wanted - held))
        if held != wanted:
            [old] = context.tx.update([old])
        super().update(context, old, {name: value for name, value in values.items() if name != "sub_ports"})

    def close(self, context: Context, old: Trunk, item: Item) -> None:
        service = TrunkService(context)
        wanted = {str(each.get("port_id")) for each in item.get("sub_ports") or ()}
        if gone := [
            each.port_id for each in service.derive([old])[0]["sub_ports"] if each.port_id not in wanted
        ]:
            service.leave(gone)
            context.tx.update([old])
