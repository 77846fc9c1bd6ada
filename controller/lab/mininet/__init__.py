"""A lab as a Mininet network. Only this package needs the `mininet` extra."""

from controller.lab.mininet.cloud import Cloud
from controller.lab.mininet.expectations import Expectations
from controller.lab.mininet.prompt import Prompt
from controller.lab.mininet.script import main
from controller.lab.mininet.tenant import Tenant

__all__ = ["Cloud", "Expectations", "Prompt", "Tenant", "main"]
