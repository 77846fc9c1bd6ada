"""What the feature brings."""

from controller.apps.addressing.api.address_scope import AddressScopeService
from controller.apps.addressing.api.ip_availability import IpAvailabilityService
from controller.apps.addressing.api.subnetpool import SubnetPoolService
from controller.plugin import Plugin

PLUGIN = Plugin(services=[AddressScopeService, IpAvailabilityService, SubnetPoolService])
