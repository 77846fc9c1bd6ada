"""What the cloud offers to any project. Nobody creates these."""

from controller.model.declaration import NOBODY, attribute, declare
from controller.model.resource import Bare


@declare("floatingip_pool", view=True)
class FloatingIpPool(Bare):
    """A subnet that floating IPs can come from."""

    network_id: str = attribute()
    subnet_id: str = attribute()
    subnet_name: str = attribute()
    cidr: str = attribute()


@declare("service_provider", view=True)
class ServiceProvider(Bare):
    project_id: str = attribute("", read=NOBODY)
    service_type: str = attribute()
    name: str = attribute()
    default: bool = attribute()
