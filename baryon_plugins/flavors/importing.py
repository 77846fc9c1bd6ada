"""How flavors are imported."""

from baryon_plugins.flavors.model import NetworkFlavor
from controller.importing.step import ImportStep


class Flavors(ImportStep):
    model = NetworkFlavor
    divisible = ("service_profiles",)
