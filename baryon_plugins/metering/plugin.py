"""What the plugin brings."""

from baryon_plugins.metering import flows
from baryon_plugins.metering.api import MeteringLabelRuleService, MeteringLabelService
from baryon_plugins.metering.model import MeteringLabel
from baryon_plugins.metering.poller import MeteringSettings, Poller
from controller.debug.names import Names
from controller.debug.trace.tables import Visit
from controller.pipeline.fields import MAC
from controller.plugin import Plugin


def _tell_of_counting(names: Names, visit: Visit) -> str:
    if visit.table is not flows.COUNT or not names.for_admin:
        return ""
    return f"{names.of(names.by_key(MeteringLabel, visit.packet[MAC]))} counts it"


PLUGIN = Plugin(
    services=[MeteringLabelService, MeteringLabelRuleService],
    apps=[flows],
    workers=[Poller],
    settings=MeteringSettings,
    narrators=[_tell_of_counting],
)
