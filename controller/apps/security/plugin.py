"""What the feature brings."""

from controller.apps.security import explain, importing, what_if
from controller.apps.security.api.address_group import AddressGroupService
from controller.apps.security.api.default_rule import DefaultRuleService
from controller.apps.security.api.security_group import SecurityGroupService
from controller.apps.security.api.security_group_rule import SecurityGroupRuleService
from controller.apps.security.flows import (
    acl_fields,
    exemptions,
    fragments,
    gates,
    groups,
    offload,
    preview,
    sources,
    taps,
)
from controller.apps.security.workers import OffloadWatch
from controller.pipeline import counting
from controller.plugin import Plugin

PLUGIN = Plugin(
    order=50,
    services=[AddressGroupService, DefaultRuleService, SecurityGroupRuleService, SecurityGroupService],
    apps=[counting, sources, exemptions, gates, fragments, acl_fields, groups, preview, offload, taps],
    workers=[OffloadWatch],
    explainers=explain.EXPLAINERS,
    judged=what_if.JUDGED,
    narrators=[explain.narrate],
    import_steps=importing.STEPS,
)
