"""The suites that `./run tempest` runs, and what each must show."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Suite:
    package: str
    fewest_passes: int
    # The tests that are not run: a regex, and why. docs/compatibility.md has the same list.
    left_out: dict[str, str] = field(default_factory=dict)


SUITES = {
    "network": Suite("tempest.api.network", 255),
    "neutron": Suite(
        "neutron_tempest_plugin.api",
        564,
        {r"QosMinimum(Bandwidth|Pps)Rule": "Baryon has no minimum-rate QoS"},
    ),
}
