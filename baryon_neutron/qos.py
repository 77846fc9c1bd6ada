"""The driver for Neutron's own QoS plugin. That refuses to attach a policy with other types of rule."""

from typing import Any

from neutron_lib import constants
from neutron_lib.api.definitions import portbindings
from neutron_lib.db.constants import DB_INTEGER_MAX_VALUE
from neutron_lib.services.qos import base
from neutron_lib.services.qos import constants as qos

from baryon_neutron import link

_AMOUNT = {"type:range": [0, DB_INTEGER_MAX_VALUE]}
_DIRECTION = {qos.DIRECTION: {"type:values": constants.VALID_DIRECTIONS}}
_RULES = {
    qos.RULE_TYPE_BANDWIDTH_LIMIT: {qos.MAX_KBPS: _AMOUNT, qos.MAX_BURST: _AMOUNT, **_DIRECTION},
    qos.RULE_TYPE_PACKET_RATE_LIMIT: {qos.MAX_KPPS: _AMOUNT, qos.MAX_BURST_KPPS: _AMOUNT, **_DIRECTION},
    qos.RULE_TYPE_DSCP_MARKING: {qos.DSCP_MARK: {"type:values": constants.VALID_DSCP_MARKS}},
}


class QosDriver(base.DriverBase):
    def __init__(self) -> None:
        super().__init__("baryon", [portbindings.VIF_TYPE_OVS], [portbindings.VNIC_NORMAL], _RULES)

    @property
    def is_loaded(self) -> bool:
        """It is asked as the plugin starts, which lists its extensions whatever its drivers can do."""
        from neutron.services.qos.qos_plugin import QoSPlugin

        aliases = QoSPlugin.supported_extension_aliases
        aliases[:] = [each for each in aliases if "minimum" not in each and "resource-request" not in each]
        return True

    def create_policy_precommit(self, context: Any, policy: Any) -> None:
        link.check("qos_policy", policy.to_dict())

    update_policy_precommit = create_policy_precommit  # also for a change of its rules

    def create_policy(self, context: Any, policy: Any) -> None:
        link.push(context, {"qos_policy": [policy.id]})

    update_policy = create_policy

    def delete_policy(self, context: Any, policy: Any) -> None:
        link.push(context, {"qos_policy": [policy.id]}, may_be_gone=True)
