from baryon_plugins.metering.model import Reading

POLICIES = dict.fromkeys(["metering_label", "metering_label_rule"], ("", ""))


def hints(samples, kind):
    return {"remote_ip_prefix": "10.0.0.0/24"} if kind == "metering_label_rule" else {}


def furnish(rig):
    label = rig.api.create("metering_label", shared=True)["id"]
    for rule in (
        {"direction": "ingress", "remote_ip_prefix": "10.0.0.0/24", "excluded": True},
        {"direction": "egress", "source_ip_prefix": "2001:db8:1::/64", "destination_ip_prefix": "2000::/3"},
    ):
        rig.api.create("metering_label_rule", metering_label_id=label, **rule)
    numbers = dict.fromkeys(("packets", "bytes", "age", "asked_at", "answered_at"), 1)
    reading = Reading(id="one", label_id=label, direction="egress", node_id=rig.nodes["hv1"]["id"], **numbers)
    rig.store.record({(Reading, reading.id): reading})


def clean(api):
    for label in api.list("metering_label", fields="id"):
        api.delete("metering_label", label["id"])
