"""A Neutron database in memory, under the driver's own resync. `./run neutron --test` has the real one."""

import copy
import uuid
from collections import defaultdict

from keystoneauth1.session import Session

from baryon_neutron.client import Client
from baryon_neutron.sync import Sync


class Database:
    def __init__(self, url):
        self.id = str(uuid.uuid4())
        self.items, self.pushes = defaultdict(dict), []
        session = Session()
        session.session.trust_env = False
        self.sync = Sync(client := Client(session, [url]), self)
        call = client.call

        def noting(verb, path, body=None, **query):
            self.pushes += [body] if path.endswith("/push") else []
            return call(verb, path, body, **query)

        client.call = noting

    def identity(self):
        return self.id

    def read(self, kind, field, values):
        return copy.deepcopy([each for each in self.items[kind].values() if each.get(field) in values])

    def revisions(self, kind):
        return {id_: each.get("revision_number") for id_, each in self.items[kind].items()}

    def add(self, kind, **fields):
        item = {"id": str(uuid.uuid4()), "project_id": "red", "revision_number": 1} | fields
        self.items[kind][item["id"]] = item
        return item

    def change(self, item, **fields):
        item.update(fields, revision_number=item["revision_number"] + 1)

    def network(self):
        segment = {
            "provider:network_type": "vxlan",
            "provider:segmentation_id": 7 + len(self.items["network"]),
        }
        network = self.add("network", mtu=1450, **segment)
        return self.add(
            "subnet", network_id=network["id"], ip_version=4, cidr="10.0.0.0/24", enable_dhcp=True
        )

    def port(self, subnet, number, *groups, **fields):
        usual = {"mac_address": f"fa:16:3e:00:00:{number:02x}", "admin_state_up": True, "status": "DOWN"}
        usual |= {"fixed_ips": addresses(subnet, number), "security_groups": [each["id"] for each in groups]}
        return self.add("port", network_id=subnet["network_id"], **usual | fields)

    def rule(self, group, direction="ingress", **fields):
        return self.add("security_group_rule", security_group_id=group["id"], direction=direction, **fields)


def addresses(subnet, number):
    return [{"subnet_id": subnet["id"], "ip_address": f"10.0.0.{number}"}]
