"""What the generic tests need to know of this feature."""

from controller.pipeline.counting import Counted, Counting
from controller.pipeline.fields import Masked


def furnish(rig):
    kinds = tuple(
        Counted(
            number=1 + filtered,
            port_ids=tuple(
                each["id"] for each in rig.api.list("port") if each["port_security_enabled"] == filtered
            ),
            filtered=filtered,
            ingress=True,
            version=4,
            peers=("10.0.0.0/24",),
            services=((Masked(6, 0xFF), Masked(80, 0xFFFE)),),
        )
        for filtered in (True, False)
    )
    rig.tell({(Counting, "counting"): Counting(id="counting", kinds=kinds)})
