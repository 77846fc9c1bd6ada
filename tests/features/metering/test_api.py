from baryon_plugins.metering.adding import add_up, is_news
from baryon_plugins.metering.api import MOST_LABELS
from baryon_plugins.metering.model import Reading, Total
from tests.support.client import refused
from tests.support.databases import on_both_databases
from tests.support.stock_client import openstack, without_auth

LABEL, RULE = "metering_label", "metering_label_rule"


def test_a_rule_that_could_not_be_counted_is_refused(api):
    label = api.create(LABEL, project_id="red")

    def rule(**fields):
        return api.create(RULE, **{"metering_label_id": label["id"], "direction": "ingress"} | fields)

    first = rule(direction="INGRESS", remote_ip_prefix="10.0.0.1/24")
    assert (first["remote_ip_prefix"], first["project_id"]) == ("10.0.0.0/24", "red")
    for fields, refusal in (
        ({}, "400.*give either"),
        ({"remote_ip_prefix": "10.1.0.0/24", "source_ip_prefix": "10.1.0.0/24"}, "400.*give either"),
        ({"source_ip_prefix": "10.1.0.0/24", "destination_ip_prefix": "fd00::/8"}, "400.*IP version"),
        ({"source_ip_prefix": "10.1.0.0/33"}, "400.*not a valid CIDR"),
        ({"direction": "both", "remote_ip_prefix": "::/0"}, "400.*direction"),
        ({"metering_label_id": first["id"], "remote_ip_prefix": "::/0"}, "404 MeteringLabelNotFound"),
    ):
        with refused(refusal):
            rule(**fields)
    rule(remote_ip_prefix="10.0.0.0/8", excluded=True)
    rule(remote_ip_prefix="10.0.0.0/8", direction="egress")
    rule(remote_ip_prefix="10.0.0.0/8")
    assert rule(remote_ip_prefix="", source_ip_prefix="fd00::1")["source_ip_prefix"] == "fd00::1/128"
    assert len(api.list(RULE)) == 5
    api.remove(LABEL, label)
    assert not api.list(RULE)


def test_a_router_has_a_bounded_number_of_labels(api):
    api.create_all(LABEL, [{}] * MOST_LABELS)
    with refused("409 TooManyMeteringLabels"):
        api.create(LABEL)
    api.create_all(LABEL, [{"shared": True}, {"project_id": "other"}])


@on_both_databases
def test_each_packet_is_added_once(api, store):
    label, node = api.create(LABEL), api.node("hv1")

    def reading(at, age, packets):
        whose = {"id": "one", "label_id": label["id"], "direction": "egress", "node_id": node["id"]}
        return Reading(
            **whose, packets=packets, bytes=114 * packets, age=age, asked_at=at, answered_at=at + 0.1
        )

    def add(at, age, packets):
        with store.writing() as tx:
            add_up(tx, [reading(at, age, packets)])

    for at, age, packets, total in (
        (1000, 100, 10, 10),
        (1005, 105, 15, 15),
        (1002, 102, 12, 15),  # overtaken
        (1040, 110, 20, 20),  # by a controller whose clock is 30 s ahead
        (1050, 2, 3, 23),  # the switch has restarted
        (1100, 40, 50, 73),  # again, and its flow is older and fuller than the last one was
    ):
        add(at, age, packets)
        shown = api.show(LABEL, label)
        assert (shown["egress_packets"], shown["egress_bytes"], shown["ingress_bytes"]) == (
            total,
            100 * total,
            0,
        )
    assert [is_news(reading(1000, 100, 7), reading(1000 + wait, 100 + wait, 7)) for wait in (5, 101)] == [
        False,
        True,
    ]

    api.remove("node", node)
    add(1200, 140, 60)
    assert api.show(LABEL, label)["egress_packets"] == 73
    api.remove(LABEL, label)
    add(1300, 240, 70)
    assert not [model for model, _ in store.snapshot().records if model in (Reading, Total)]


def test_the_stock_client_manages_labels_and_rules(api, listener, tmp_path):
    doomed = api.create(LABEL, name="doomed")
    rule = api.create(RULE, metering_label_id=doomed["id"], direction="egress", remote_ip_prefix="::/0")
    commands = f"""
    network meter rule show {rule["id"]} -f value -c remote_ip_prefix
    network meter rule delete {rule["id"]}
    network meter delete doomed
    network meter create --share --description "to the world" web -f value -c shared
    network meter rule create --egress --exclude --destination-ip-prefix fd00::/8 web -f value -c is_excluded
    network meter rule create --remote-ip-prefix 10.0.0.0/24 web -f value -c direction
    network meter list -f value -c Name
    network meter show web -f value -c description
    network meter rule list -f value -c Direction --sort-column Direction
    """
    lines = openstack(commands, without_auth(listener.url, tmp_path))

    assert lines == [
        "::/0",
        "True",
        "True",
        "ingress",
        "web",
        "to the world",
        "egress",
        "ingress",
    ]
