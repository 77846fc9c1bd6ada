import os
from dataclasses import dataclass

import pytest

from tests.support.client import Client
from tests.support.identity import Identity
from tests.support.server import Server


@dataclass
class Deployment:
    identity: Identity
    admin: Client

    def environment(self, project, role, home):
        """All that a client is given, so that it can find no other cloud."""
        account = self.identity.environment(self.identity.account(project, role))
        return account | {"PATH": os.environ["PATH"], "HOME": str(home), "LC_ALL": "C.UTF-8"}


@pytest.fixture
def deployment(tmp_path):
    """Baryon as a cloud has it: behind Keystone, found through the catalog, with its default quotas."""
    with Identity() as identity:
        variables = identity.environment(identity.account("service", "service")) | {
            "BARYON_DEFAULT_QUOTA": ""
        }
        headers = {"X-Auth-Token": identity.issue(identity.account("ops", "admin"))}
        with (
            Server(
                tmp_path,
                variables=variables,
                auth="keystone",
            ) as server,
            Client(base_url=server.url, headers=headers, timeout=60, trust_env=False) as admin,
        ):
            identity.catalog["network"] = server.answers("/readyz").url
            yield Deployment(identity, admin)
