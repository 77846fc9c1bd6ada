"""Who owns what in the cloud that is measured. Baryon and its peer are both given this."""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle

PUBLIC_CIDR = "100.64.0.0/16"
PORTS_A_FLOATING_IP = 10
# How many ports each of ten tenants has.
TENANT_SIZES = (50, 150, 10, 90, 15, 60, 20, 40, 30, 35)


@dataclass(frozen=True)
class Tenant:
    name: str
    # By the subnet of each of its networks, the number of each port's node, from 0.
    networks: dict[str, list[int]]


@dataclass(frozen=True)
class Size:
    nodes: int
    ports: int
    # Then the cloud has a few real nodes besides.
    simulated: bool = False

    def __str__(self) -> str:
        return f"{self.nodes} {'simulated ' * self.simulated}nodes, {self.ports} ports"

    def tenants(self) -> Iterator[Tenant]:
        """The same each time. Every node has as many ports as any other."""
        places = [turn % self.nodes for turn in range(self.ports)]
        random.Random(0).shuffle(places)
        done = 0
        for number, size in enumerate(cycle(TENANT_SIZES)):
            if not (own := places[done : done + size]):
                return
            done += size
            yield Tenant(f"tenant{number}", {subnet(2 * number + half): own[half::2] for half in (0, 1)})


SIZES = {
    "S": Size(10, 500),
    "M": Size(25, 2500),
    "L": Size(200, 20000),
    "XL": Size(3000, 100000, simulated=True),
}


def subnet(number: int) -> str:
    return "10.{}.{}.0/24".format(*divmod(number, 256))
