"""What the feature brings."""

from controller.apps.projects import importing
from controller.apps.projects.api.quota import QuotaService
from controller.apps.projects.api.rbac_policy import RbacPolicyService
from controller.plugin import Plugin

PLUGIN = Plugin(
    services=[QuotaService, RbacPolicyService],
    import_translations=[importing.translate],
    import_steps=importing.STEPS,
)
