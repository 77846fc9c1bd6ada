"""The rules of the API that several features apply."""

from controller.model.errors import BadRequest
from controller.model.network import Network
from controller.model.security_group import SecurityGroup
from controller.services.service import Context, Service
from controller.services.validation import Values


def external_network(networks: Service[Network], id_: str) -> Network:
    network = networks.get(id_)
    if not network.external:
        message = f"Network {network.id} is not a valid external network: its router:external is false."
        raise BadRequest("BadRequest", message)
    return network


DEFAULT_NAME = "default"


def default_group_values(project_id: str) -> Values:
    description = "Default security group"
    return {
        "name": DEFAULT_NAME,
        "description": description,
        "project_id": project_id,
        "default_of": project_id,
    }


def default_group(context: Context, project_id: str) -> SecurityGroup:
    """It is made when it is first needed."""
    if found := context.tx.find(SecurityGroup, default_of=project_id):
        return found[0]
    return context.elevated().service(SecurityGroup).add(**default_group_values(project_id))
