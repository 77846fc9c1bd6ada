"""Reads Neutron's database, through its plugins."""

from collections.abc import Collection
from contextlib import suppress
from typing import Any

import sqlalchemy as sa
from neutron.db import models_v2
from neutron.db.models import address_group, l3, port_forwarding, securitygroup
from neutron.db.qos import models as qos
from neutron.objects.port_forwarding import PortForwarding
from neutron.services.trunk import models as trunk
from neutron_lib import context
from neutron_lib.db import api as db_api
from neutron_lib.db.standard_attr import StandardAttribute
from neutron_lib.plugins import constants, directory
from oslo_db.exception import DBDeadlock, DBDuplicateEntry
from oslo_utils import uuidutils

from baryon_neutron.sync import Item

# By kind: its plugin, the method that lists it, and its model if it has revisions.
_KINDS: dict[str, tuple[str, str, Any]] = {
    "address_group": (constants.CORE, "get_address_groups", address_group.AddressGroup),
    "address_scope": (constants.CORE, "get_address_scopes", None),
    "floatingip": (constants.L3, "get_floatingips", l3.FloatingIP),
    "network": (constants.CORE, "get_networks", models_v2.Network),
    "port": (constants.CORE, "get_ports", models_v2.Port),
    "port_forwarding": (constants.PORTFORWARDING, "", port_forwarding.PortForwarding),
    "qos_policy": (constants.QOS, "get_policies", qos.QosPolicy),
    "rbac_policy": (constants.CORE, "get_rbac_policies", None),
    "router": (constants.L3, "get_routers", l3.Router),
    "security_group": (constants.CORE, "get_security_groups", securitygroup.SecurityGroup),
    "security_group_rule": (constants.CORE, "get_security_group_rules", securitygroup.SecurityGroupRule),
    "subnet": (constants.CORE, "get_subnets", models_v2.Subnet),
    "subnetpool": (constants.CORE, "get_subnetpools", models_v2.SubnetPool),
    "trunk": ("trunk", "get_trunks", trunk.Trunk),
}
# One row. Nothing of Neutron's own tells its database from another.
_IDENTITY = sa.Table(
    "baryon_identity",
    sa.MetaData(),
    sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("id", sa.String(36), nullable=False),
)


def give_identity() -> None:
    """Unless the database has one, or another process is giving it one."""
    admin = context.get_admin_context()
    with suppress(DBDuplicateEntry, DBDeadlock), db_api.CONTEXT_WRITER.using(admin) as session:
        session.execute(sa.schema.CreateTable(_IDENTITY, if_not_exists=True))
        session.execute(_IDENTITY.insert().values(number=1, id=uuidutils.generate_uuid()))


class NeutronSource:
    """Each call has a session of its own, and so sees all that is committed."""

    def identity(self) -> str:
        with db_api.CONTEXT_READER.using(context.get_admin_context()) as session:
            return str(session.execute(sa.select(_IDENTITY.c.id)).scalar_one())

    def read(self, kind: str, field: str, values: Collection[str]) -> list[Item]:
        return self._list(kind, {field: list(values)})

    def revisions(self, kind: str) -> dict[str, int | None]:
        plugin, _, model = _KINDS[kind]
        if not (model and directory.get_plugin(plugin)):
            return {item["id"]: None for item in self._list(kind, {})}
        with db_api.CONTEXT_READER.using(context.get_admin_context()) as session:
            query = session.query(model.id, StandardAttribute.revision_number)
            return dict(query.filter(StandardAttribute.id == model.standard_attr_id).all())

    def _list(self, kind: str, filters: dict[str, list[str]]) -> list[Item]:
        name, method, _ = _KINDS[kind]
        admin = context.get_admin_context()
        if not (plugin := directory.get_plugin(name)):
            return []
        if method:
            return list(getattr(plugin, method)(admin, filters=filters))
        with db_api.CONTEXT_READER.using(admin):
            return [
                each.to_dict()
                | {
                    "project_id": each.db_obj.floating_ip.project_id,
                    "revision_number": each.db_obj.revision_number,
                }
                for each in PortForwarding.get_objects(admin, **filters)
            ]
