"""What Keystone's roles and tokens let Baryon, Nova and a member do."""

import re

import openstack

from stack.layout import BARYON_CA, BARYON_URL, KEYSTONE_URL, credentials
from tests.system.openstack.instances import eventually


def session(**settings):
    return openstack.connect(
        **settings, cacert=str(BARYON_CA), load_yaml_config=False, load_envvars=False
    ).session


def test_status_names_the_role_that_a_boot_waits_for(cloud, create, cleanup, peer):
    identity = cloud.admin.identity
    grant = identity.find_project("service"), identity.find_user("baryon"), identity.find_role("admin")

    identity.unassign_project_role_from_user(*grant)
    try:
        cloud.kill_controller()  # Nova would remember the roles of the token that it holds
        cloud.start_controller()
        web = create(cleanup, "web")
        problem = eventually(
            lambda: re.search(r"Nova\s+refuses.*", cloud.baryon("status"), re.DOTALL), "a refused event"
        )[0]
        assert "admin" in problem
        assert web.show()["status"] == "BUILD"
    finally:
        identity.assign_project_role_to_user(*grant)

    web.finish_booting(peer)
    assert "refuses" not in cloud.baryon("status")


def test_access_rules_bind_a_credential_unless_a_service_vouches(member):
    credential = member.identity.create_application_credential(
        member.current_user_id,
        "networks",
        access_rules=[{"service": "network", "method": "GET", "path": "/v2.0/networks"}],
    )
    restricted = session(
        auth_type="v3applicationcredential",
        auth_url=KEYSTONE_URL,
        application_credential_id=credential.id,
        application_credential_secret=credential.secret,
    )

    def status(collection, service_token=None):
        headers = {"X-Service-Token": service_token} if service_token else {}
        return restricted.get(f"{BARYON_URL}/v2.0/{collection}", headers=headers, raise_exc=False).status_code

    assert (status("networks"), status("ports")) == (200, 401)
    assert status("ports", session(auth=credentials("nova", "service")).get_token()) == 200
    assert status("networks", member.auth_token) == 401
