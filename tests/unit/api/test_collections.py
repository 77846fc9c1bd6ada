"""What every collection does: filters, sorting, paging, tags, revisions and discovery."""

import logging

from controller.lab.waiting import wait_until
from controller.logs import LineFormatter
from tests.support.client import path, provider, refused
from tests.support.databases import on_both_databases, on_postgresql


@on_both_databases
def test_filters_combine_and_take_values_as_people_type_them(api):
    api.create("network", name="a", tags=["red", "big"], shared=True, tenant_id="one")
    api.create("network", name="b", tags=["red"], mtu=1400, description="'; DROP TABLE networks; --")
    api.create("network", name="c", tags=["Red", "%"], **provider("gre"))
    for query, names in {
        "name=a&name=c": "ac",
        "name=a&shared=False": "",
        "shared=True&project_id=one&tenant_id=one": "a",
        "mtu=1400": "b",
        "description=": "ac",
        "description='; DROP TABLE networks; --": "b",
        "provider:network_type=GRE": "c",
        "id=not-an-id": "",
        "tags=red,big": "a",
        "tags-any=big,%25": "ac",
        "not-tags=red,big": "bc",
        "not-tags-any=red,big": "c",
        "changed_since=2001-01-01T00:00:00Z": "abc",
        "changed_since=2999-01-01": "",
    }.items():
        assert api.names("network", query) == list(names), query
    assert api.list("network", "name=b&fields=name&fields=mtu&fields=unknown") == [{"name": "b", "mtu": 1400}]


@on_both_databases
def test_ports_are_found_by_address_subnet_and_mac(api):
    v4, v6 = api.subnet("10.0.0.0/24"), api.subnet("fd00::/64")
    mac = api.port(v4, "10.0.0.5", name="a")["mac_address"]
    api.port(v4, name="b")
    api.port(v6, "fd00::5", name="c")
    for query, names in {
        f"fixed_ips=subnet_id={v4['id']}": "ab",
        f"fixed_ips=subnet_id={v4['id']}&fixed_ips=ip_address=10.0.0.5": "a",
        "fixed_ips=ip_address=FD00::0005&fixed_ips=ip_address=10.0.0.5": "ac",
        "fixed_ips=ip_address=nonsense": "",
        f"mac_address={mac.upper()}": "a",
    }.items():
        assert api.names("port", query) == list(names), query


@on_both_databases
def test_links_walk_every_order_forwards_and_back_through_ties_and_nulls(api):
    bodies = [
        {"name": "ab"[n % 2], "shared": n < 2} | provider("local" if n % 3 else "gre") for n in range(7)
    ]
    networks = sorted(api.create_all("network", bodies), key=lambda network: network["id"])

    def walk(url, relation):
        pages = []
        while url and len(pages) < 9:
            reply = api.call("GET", url)
            pages.append([network["id"] for network in reply["networks"]])
            links = {link["rel"]: link["href"] for link in reply["networks_links"]}
            url = links.get(relation)
        return pages, links

    for key in ("name", "shared", "provider:segmentation_id"):
        for direction in ("asc", "desc"):
            ordered = sorted(networks, key=lambda each: each[key] or 0, reverse=direction == "desc")
            ids = [network["id"] for network in ordered]
            pages, links = walk(f"/v2.0/networks?limit=3&sort_key={key}&sort_dir={direction}", "next")
            assert pages == [ids[:3], ids[3:6], ids[6:]]
            assert walk(links["previous"], "previous")[0] == [ids[3:6], ids[:3], []]


def test_tags_are_added_checked_replaced_and_removed(api):
    network = api.create("network", tags=["b"])
    tags = path("network", network) + "/tags"
    assert api.put(f"{tags}/a.json").status_code == 201
    assert api.get(f"{tags}/a.json").status_code == 204
    assert api.call("POST", tags, {"tags": ["c", "b"]}) == {"tags": ["a.json", "b", "c"]}
    api.call("DELETE", f"{tags}/b")
    for verb in ("GET", "DELETE"):
        with refused("404 TagNotFound"):
            api.call(verb, f"{tags}/b")
    with refused("400 .*tags.*50"):
        api.call("PUT", tags, {"tags": [str(number) for number in range(51)]})

    api.call("PUT", tags, {"tags": ["z"]})
    assert (api.show("network", network)["tags"], api.show("network", network)["revision_number"]) == (
        ["z"],
        5,
    )
    api.call("DELETE", tags)
    assert api.call("GET", tags) == {"tags": []}


def test_if_match_guards_updates_and_deletes(api):
    url, first = path("network", api.create("network")), {"If-Match": "revision_number=1"}
    assert api.call("PUT", url, {"network": {"name": "a"}}, headers=first)["network"]["revision_number"] == 2
    for verb in ("PUT", "DELETE"):
        with refused("412 RevisionNumberConstraintFailed"):
            api.call(verb, url, {"network": {"name": "b"}}, headers=first)
    with refused("400 .*If-Match"):
        api.call("DELETE", url, headers={"If-Match": "2"})
    assert api.names("network") == ["a"]
    assert api.delete(url, headers={"If-Match": "revision_number=2"}).status_code == 204


def test_a_failed_bulk_writes_nothing(api, store):
    subnet = {"network_id": api.create("network")["id"], "ip_version": 4, "cidr": "10.0.0.0/24"}
    before = store.snapshot()
    with refused("400 .*overlaps"):
        api.create_all("subnet", [subnet, subnet])
    assert store.snapshot() == before


def test_the_project_is_the_default_unless_the_request_names_one(api):
    assert api.create("network")["tenant_id"] == "default"
    reply = api.call("POST", "/v2.0/networks.json", {"network": {}}, headers={"X-Project-Id": "red"})
    assert reply["network"]["project_id"] == "red"
    with refused("400 .*do not match"):
        api.create("network", project_id="red", tenant_id="blue")


def test_discovery_links_to_the_address_that_clients_use(api, configure, listener):
    assert api.call("GET", "/")["versions"][0]["links"][0]["href"] == f"{listener.url}/v2.0/"
    configure(advertised_rest="https://cloud.example/network/")
    links = [resource["links"][0]["href"] for resource in api.call("GET", "/v2.0/")["resources"]]
    assert "https://cloud.example/network/v2.0/ports" in links

    assert api.show("extension", {"id": "provider"}) in api.list("extension")
    with refused("404"):
        api.show("extension", {"id": "segment"})


def test_the_log_has_only_the_start_of_a_long_path(api, caplog):
    caplog.set_level(logging.INFO, "controller.api")
    with refused("404"):
        api.call("GET", "/v2.0/" + "x" * 10_000)
    [line] = wait_until(lambda: [each for each in caplog.messages if "xxx" in each], "the log to have it")
    assert 500 < len(line) < 600


def test_every_reply_has_a_request_id_that_the_log_repeats(api, caplog, monkeypatch):
    monkeypatch.setattr(caplog.handler, "formatter", LineFormatter())
    caplog.set_level(logging.INFO, "controller.api")
    replies = [api.get(url) for url in ("/v2.0/networks", "/v2.0/networks/a%0Ab", "/nowhere")]
    ids = {reply.headers["X-Openstack-Request-Id"] for reply in replies}
    wait_until(lambda: all(id_ in caplog.text for id_ in ids), "the log to have each request")
    assert len(ids) == 3
    assert "GET /v2.0/networks/a%0Ab 404" in caplog.text


@on_postgresql
def test_the_answer_is_503_while_the_database_is_down(api, postgresql):
    api.create("network", name="before")
    postgresql.crash()
    try:
        with refused("503 ServiceUnavailable"):
            api.create("network", name="during")
        assert api.get("/").status_code == 200
    finally:
        postgresql.start()
    assert api.names("network") == ["before"]


def test_each_of_a_bulk_may_have_its_own_wrapper(api):
    created = api.create_all("network", [{"network": {"name": "red"}}, {"name": "blue"}])
    assert [each["name"] for each in created] == ["red", "blue"]


def test_a_bad_update_is_named_before_a_missing_resource_and_that_before_a_permission(login):
    hidden, red = login("blue").create("network"), login("red")
    with refused("400 .*name"):
        red.update("network", hidden, name="x" * 256)
    with refused("404"):
        red.update("network", hidden, shared=True)


def test_a_list_takes_blank_parameters_and_a_lost_marker_once_it_is_empty(api):
    red, blue = api.create("network", name="red"), api.create("network", name="blue", tags=["a"])
    assert api.names("network", "sort_key=&sort_dir=&not-tags=") == ["blue", "red"]
    assert api.names("network", "tags-any=a,") == ["blue"]
    api.remove("network", red)
    with refused("404"):
        api.list("network", f"limit=1&marker={red['id']}")
    api.remove("network", blue)
    assert api.list("network", f"limit=1&marker={red['id']}") == []
