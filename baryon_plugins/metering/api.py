"""The API's rules for labels and their rules. Both are for admins."""

from collections.abc import Sequence
from dataclasses import replace
from ipaddress import ip_network

from baryon_plugins.metering.model import DIRECTIONS, MeteringLabel, MeteringLabelRule, Reading, Total
from controller.model.errors import Conflict, InvalidInput
from controller.model.node import Node
from controller.services.service import Event, Service, on
from controller.services.validation import Values

# Of one project, and of the shared ones. A packet is put to each label of its router in turn.
MOST_LABELS = 100
_NO_UPDATE = frozenset({"list", "show", "create", "delete"})


class MeteringLabelService(Service[MeteringLabel]):
    model = MeteringLabel
    paths = ("/v2.0/metering/metering-labels",)
    extensions = (("metering", "Neutron Metering"),)
    operations = _NO_UPDATE
    admin_only = True

    def build(self, values: Values) -> MeteringLabel:
        label = MeteringLabel(**values)
        scope = {} if label.shared else {"project_id": label.project_id}
        if len(self.tx.find(MeteringLabel, shared=label.shared, **scope)) >= MOST_LABELS:
            whose = "shared labels" if label.shared else f"labels of project {label.project_id}"
            raise Conflict("TooManyMeteringLabels", f"There may be at most {MOST_LABELS} {whose}.")
        return label

    def release(self, resource: MeteringLabel) -> None:
        self.context.service(MeteringLabelRule).remove_where(metering_label_id=resource.id)
        for model in (Total, Reading):
            self.tx.delete(model, [each.id for each in self.tx.find(model, label_id=resource.id)])

    def derive(self, resources: Sequence[MeteringLabel]) -> Sequence[Values]:
        nothing = {f"{direction}_{unit}": 0 for direction in DIRECTIONS for unit in ("packets", "bytes")}
        counted = {label.id: dict(nothing) for label in resources}
        for total in self.tx.among(Total, "label_id", counted):
            counted[total.label_id] |= {
                f"{total.direction}_packets": total.packets,
                f"{total.direction}_bytes": total.bytes,
            }
        return [counted[label.id] for label in resources]

    @on(Event.DELETING, Node)
    def forget_node(self, node: Node) -> None:
        self.tx.delete(Reading, [each.id for each in self.tx.find(Reading, node_id=node.id)])


class MeteringLabelRuleService(Service[MeteringLabelRule]):
    model = MeteringLabelRule
    paths = ("/v2.0/metering/metering-label-rules",)
    extensions = (
        ("metering_source_and_destination_fields", "Neutron Metering with source and destination filtering"),
    )
    operations = _NO_UPDATE
    admin_only = True

    def build(self, values: Values) -> MeteringLabelRule:
        label = self.context.service(MeteringLabel).get(values["metering_label_id"])
        rule = replace(MeteringLabelRule(**values), project_id=label.project_id)
        ends = [each for each in (rule.source_ip_prefix, rule.destination_ip_prefix) if each]
        if bool(ends) == bool(rule.remote_ip_prefix):
            raise InvalidInput(
                "remote_ip_prefix",
                "give either it, or one or both of source_ip_prefix and destination_ip_prefix",
            )
        if len({ip_network(each).version for each in ends}) > 1:
            raise InvalidInput("destination_ip_prefix", "its IP version is not that of source_ip_prefix")
        return rule
