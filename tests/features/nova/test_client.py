"""Nova's real `nova.network.neutron.API`, with a member's token. Only Nova's own database is mocked."""

import uuid
from unittest import mock

import pytest

from controller.lab.waiting import wait_until


class Compute:
    """What nova-compute would hand to that class."""

    def __init__(self, site, project):
        import nova.conf  # slow to load, and every worker collects this file
        from nova import context, exception, objects, service_auth
        from nova.network import neutron

        objects.register_all()
        self.objects, self.errors, self._site = objects, exception, site
        account = site.nova.environment(site.account)
        options = "".join(
            f"{name.removeprefix('OS_').lower()} = {value}\n" for name, value in account.items()
        )
        settings = site.folder / "nova.conf"
        settings.write_text(f"[neutron]\n{options}[service_user]\nsend_service_user_token = true\n{options}")
        nova.conf.CONF([], default_config_files=[str(settings)], default_config_dirs=[])
        site.callback(nova.conf.CONF.reset)
        site.callback(service_auth.reset_globals)
        for model, methods in {
            objects.Instance: ("save",),
            objects.InstanceInfoCache: ("save",),
            objects.VirtualInterface: ("create", "destroy", "get_by_uuid"),
            objects.VirtualInterfaceList: ("get_by_instance_uuid",),
        }.items():
            for method in methods:
                site.enter_context(mock.patch.object(model, method))
        site.enter_context(mock.patch.object(objects.VirtualInterface, "delete_by_instance_uuid"))
        site.enter_context(mock.patch("nova.compute.utils.refresh_info_cache_for_instance"))
        self.network, self._member, self._context = (
            neutron.API(),
            site.nova.account(project, "member"),
            context,
        )

    def user(self, seconds=3600):
        token = self._site.nova.issue(self._member, seconds)
        catalog = [{"type": "network", "endpoints": [{"internalURL": self._site.server.url}]}]
        return self._context.RequestContext(
            "user", self._member.project_id, is_admin=False, auth_token=token, service_catalog=catalog
        )

    def boot(self, user, host="hv1", hostname="web", **wanted):
        objects = self.objects
        instance = objects.Instance(
            uuid=str(uuid.uuid4()),
            project_id=user.project_id,
            hostname=hostname,
            display_name=hostname,
            availability_zone="nova",
            host=host,
            deleted=False,
            info_cache=objects.InstanceInfoCache(network_info="[]"),
            flavor=objects.Flavor(extra_specs={}),
            pci_requests=objects.InstancePCIRequests(requests=[]),
        )
        requests = objects.NetworkRequestList(objects=[objects.NetworkRequest(**wanted)])
        assert self.network.validate_networks(user, requests, 1) == 1
        self.network.create_resource_requests(user, requests)
        (vif,) = self.network.allocate_for_instance(user, instance, requests, ["default"], bind_host_id=host)
        return instance, vif, requests


@pytest.fixture
def compute(site):
    return Compute(site, "red")


def test_an_instance_boots_resizes_migrates_and_goes(site, compute):
    red, network, user = site.client("red", "member"), compute.network, compute.user()
    subnet = red.subnet("10.0.0.0/24")
    instance, vif, requests = compute.boot(user, hostname="web.example.com", network_id=subnet["network_id"])

    def host():
        return site.api.show("port", vif)["binding:host_id"]

    def bindings():
        found = site.api.call("GET", f"/v2.0/ports/{vif['id']}/bindings")["bindings"]
        return {each["host"]: each["status"] for each in found}

    assert (vif["type"], vif["details"]["bridge_name"], host()) == ("ovs", "br-int", "hv1")
    assert red.show("port", vif)["dns_name"] == "web.example.com"
    site.plug(vif)
    site.nova.hears("network-vif-plugged", red.show("port", vif))
    assert network.get_instance_nw_info(user, instance)[0]["active"]

    # The rest outlives the user's token.
    user = compute.user(seconds=-1)
    for source, destination in ("hv1", "hv2"), ("hv2", "hv1"):
        migration = compute.objects.Migration(
            source_compute=source, dest_compute=destination, migration_type="resize"
        )
        network.migrate_instance_start(user, instance, migration)
        network.migrate_instance_finish(user, instance, migration, {})
        network.setup_networks_on_host(user, instance, source, teardown=True)
        assert bindings() == {destination: "ACTIVE"}

    assert network.bind_ports_to_host(user, instance, "hv2")[vif["id"]]["vif_type"] == "ovs"
    network.setup_networks_on_host(user, instance, "hv2")
    assert bindings() == {"hv1": "ACTIVE", "hv2": "INACTIVE"}
    network.migrate_instance_start(user, instance, compute.objects.Migration(dest_compute="hv2"))
    network.cleanup_instance_network_on_host(user, instance, "hv1")
    assert bindings() == {"hv2": "ACTIVE"}

    network.deallocate_for_instance(user, instance, requested_networks=requests)
    assert not red.call("GET", "/v2.0/ports")["ports"]


def test_a_port_that_was_given_outlives_its_instance_and_a_dead_host_is_passed_over(site, compute):
    red, user = site.client("red", "member"), compute.user()
    port = red.port(red.subnet("10.0.0.0/24"))
    site.api.node("dead", 3)
    wait_until(lambda: site.api.show("node", {"id": "dead"})["problems"], "the node to be missed")

    with pytest.raises(compute.errors.PortBindingFailed):
        compute.boot(user, host="dead", network_id=port["network_id"])
    instance, vif, requests = compute.boot(user, port_id=port["id"])
    assert (vif["id"], vif["type"]) == (port["id"], "ovs")
    with pytest.raises(compute.errors.PortBindingFailed):
        compute.network.bind_ports_to_host(user, instance, "dead")

    compute.network.deallocate_for_instance(user, instance, requested_networks=requests)
    left = site.api.show("port", port)
    assert (left["device_id"], left["dns_name"], left["binding:vif_type"]) == ("", "", "unbound")
