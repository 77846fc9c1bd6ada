"""How logs are imported."""

from controller.apps.flowlog.model import Log
from controller.importing.step import ImportStep
from controller.pipeline.taps import FILTERS
from controller.services.service import Registry


class Logs(ImportStep):
    model = Log
    refers = ("resource_id",)

    @classmethod
    def needs(cls, registry: Registry) -> list[type[object]]:
        return [*super().needs(registry), *(each.group for each in FILTERS.values())]
