"""The web page in Chromium. It is one test, so that one worker starts one browser and restarts one lab."""

from selenium.webdriver import Keys

from controller.lab.frames import datagram
from controller.lab.processes import run
from controller.lab.waiting import wait_until


def test_the_page_serves_an_admin_and_a_member_under_each_kind_of_auth(site):
    for visit in (
        an_admin_sees_every_project_and_the_nodes,
        the_policy_lets_no_markup_or_foreign_script_in,
        a_lost_connection_shows_and_a_token_signs_in,
        a_member_gets_only_its_own_from_the_routes,
        the_map_follows_changes,
        the_keyboard_does_it_all,
        a_trace_is_drawn,
        a_removal_is_forecast,
        a_ports_packets_and_history_show,
        keystone_takes_a_password_or_a_token,
        the_page_comes_back_with_the_controller,
    ):
        visit(site, site.page)
        assert site.page.complaints() == [], visit.__name__
        assert site.page.run("return [window.broken, document.querySelector('img[src=x]')]") == [None, None]


def an_admin_sees_every_project_and_the_nodes(site, page):
    balancer = site.cloud.create("loadbalancer", name="shopfront", vip_network_id=site.front.id, **site.own)
    page.driver.get(page.url.rstrip("/"))
    page.shows(".trees", "Outside", "public", "edge", "via hv", "web", f"db {site.hostile}", "secret")
    page.click(".tile", "shopfront")
    page.shows(".panel", "Load balancer", "Not working")  # a sandbox has no shims

    page.click("nav a", "Cloud")
    page.shows(".findings", "load balancer shopfront")
    page.shows(".sheet", "hv1", "hv2", "hv3", "Gateways")
    page.click("td a", "hv2")
    page.shows(".panel", "Gateway node", "Connected", f"db {site.hostile}")
    site.cloud.api.delete("loadbalancer", balancer.id)
    page.until(lambda: "shopfront" not in page.text(".sheet"), "the finding stays")

    page.click("nav a", "Projects")
    page.click("td a", site.project)
    page.shows(".scope", site.project)
    assert "secret" not in page.text(".trees")
    page.press("/", "secret-n", Keys.ENTER)
    page.shows(".panel h2", "secret-net")
    page.open("topology?project=nobody")
    page.shows(".stage", "No networks yet")

    colours = set()
    for scheme in ("dark", "light"):
        page.prefer(scheme)
        colours.add(page.run("return getComputedStyle(document.body).backgroundColor"))
    assert len(colours) == 2


def the_policy_lets_no_markup_or_foreign_script_in(site, page):
    assert (
        page.run("try { document.body.innerHTML = '<b>' } catch (error) { return error.name }") == "TypeError"
    )
    other_origin = site.keystone.url
    assert page.run("return fetch(arguments[0], {mode: 'no-cors'}).then(() => 0, () => 1)", other_origin) == 1
    assert page.until(page.complaints, "nothing was refused")
    page.until(lambda: not page.complaints(), "it goes on complaining")


def a_lost_connection_shows_and_a_token_signs_in(site, page):
    admin, site.member = site.token("operators", "admin"), site.token(site.project, "member")
    page.open()
    page.shows(".connection", "Live")
    page.shows(".trees", "web")
    site.cloud.kill("controller1")
    page.shows(".banner:not([hidden])", "Connection lost")
    assert "web" in page.text(".trees")

    site.start_with("token", admin)
    page.fill(token="baryon_wrong" + Keys.ENTER)
    page.shows(".sign-in", "unknown, revoked or expired")
    page.fill(token=f" {site.member} " + Keys.ENTER)
    page.shows(".user", f"member {site.hostile}")
    page.shows(".trees", "public", "edge", "web")
    assert page.texts(".bar nav a") == ["Topology", "Trace"]
    assert not [word for word in ("secret", "hv1", "hv2") if word in page.text()]
    addresses = page.run("return [location.href, ...performance.getEntries().map((each) => each.name)]")
    assert len(addresses) > 10
    assert not [each for each in addresses if site.member in each]
    assert page.run("return [document.cookie, localStorage.length]") == ["", 0]
    for view in ("cloud", f"topology?project={site.secret['project_id']}"):
        page.open(view)
        page.shows("main [role=alert]", "Refused")


def a_member_gets_only_its_own_from_the_routes(site, page):
    def get(path, **query):
        return site.cloud.api.http.get(
            f"/baryon/v1/{path}", params=query, headers={"X-Auth-Token": site.member}
        )

    topology, found = get("topology"), get("search", text="10.")
    assert {"web", "edge", "front"} <= {each["name"] for each in found.json()["hits"]}
    assert not [word for word in ("secret", "hv1", "hv2", "vxlan") if word in topology.text + found.text]
    gateway = site.router["external_gateway_info"]["external_fixed_ips"][0]["ip_address"]
    mac = site.web.port["mac_address"].replace(":", "-").upper()
    for text, name in ((mac, "web"), ("10.0.1.1", "edge"), (gateway, "edge"), ("10.0.0.0/24", "front")):
        assert get("search", text=text).json()["hits"][0]["name"] == name
    assert get("search", text=site.secret["mac_address"]).json() == {"hits": [], "total": 0}
    assert [get(path).status_code for path in ("cloud", "projects", "drops")] == [403] * 3
    assert get("drops", port=site.secret.id).status_code == 404

    unchanged = {"since": topology.json()["version"], "wait": 0}
    site.cloud.update(site.secret, name="secret-too")
    assert get("topology", **unchanged).status_code == 204
    site.cloud.update(site.router, routes=[{"destination": "192.0.2.0/24", "nexthop": site.web.ip}])
    assert "192.0.2.0/24" in get("topology", **unchanged).text


def the_map_follows_changes(site, page):
    page.open()
    page.shows(".trees", "web")
    page.run("window.stayed = true")
    port = site.cloud.port(site.front, name="newcomer", security_groups=[])
    page.click(".tile", "newcomer")
    page.shows(".panel", "Down", "no running server has it plugged")
    site.cloud.update(port, name=site.hostile)
    page.shows(".panel h2", site.hostile)
    site.cloud.delete(port)
    page.shows(".panel", "It was deleted")

    crowd = [
        {"network_id": site.front.id, "name": f"n{n}", "security_groups": [], **site.own} for n in range(14)
    ]
    site.cloud.api.create_many("port", crowd)
    page.until(lambda: len(page.texts(".square")) == 15, "a crowd is not drawn as squares")
    page.press("/", site.web.mac.upper().replace(":", "-"), Keys.ENTER)
    page.shows(".tile.mark-chosen", "web")
    for each in site.cloud.api.list("port", network_id=site.front.id, device_owner=""):
        site.cloud.api.delete("port", each["id"])
    page.lacks(".square")
    page.lacks("[data-key][aria-label^='Port n']")  # the last of them are tiles again before they go
    assert page.run("return window.stayed")


def the_keyboard_does_it_all(site, page):
    page.press("/", site.db.ip, Keys.ENTER)
    page.shows(".panel h2", "db ")
    page.press(Keys.ESCAPE)
    page.shows(".panel", "At a glance")
    assert page.focused.startswith("Port db ")
    page.press(Keys.ARROW_RIGHT)
    assert page.focused == "Port web, active"
    page.press(Keys.ARROW_UP, Keys.ARROW_UP, Keys.ENTER)
    page.shows(".panel h2", "edge")
    page.press(Keys.TAB, Keys.TAB, Keys.TAB, Keys.ENTER)
    page.shows(".tabs [aria-current]", "Audit")

    page.driver.refresh()
    page.shows(".panel", "edge", "Update router")
    page.driver.back()
    page.shows(".panel", "Interfaces", "192.0.2.0/24")


def a_trace_is_drawn(site, page):
    page.click("nav a", "Trace")
    page.shows(".panel", "Pick two ends")
    page.click(".tile", "web")
    page.shows(".panel", "Now pick the other end")
    page.click(".tile", "db ")
    page.shows(".mark-bad", "db ", "Dropped here")
    page.shows(".verdict", "no ingress rule of security group dbs")
    page.shows(".command", "openstack security group rule create")
    assert len(page.texts(".walk .track")) == 2  # to the router, and from it

    page.fill(traffic="TCP/5432" + Keys.ENTER)
    page.shows(".mark-good", "db ", "Delivered")
    site.cloud.update(site.web.port, admin_state_up=False)
    page.click(".outdated:not([hidden]) button")
    page.shows(".mark-bad", "web")
    site.cloud.update(site.web.port, admin_state_up=True)
    wait_until(lambda: site.cloud.status(site.web.port) == "ACTIVE", "web to be back")

    page.fill(to="secret-too" + Keys.ENTER)
    page.shows(".panel [role=alert]", "No port has the name or id")


def a_removal_is_forecast(site, page):
    page.open(f"topology?port={site.db.port.id}")
    page.click(".panel a.small", "tcp/5432")
    page.shows(".panel", "Traffic would be lost")
    page.shows(".effect", "web", "db ", "tcp/5432")
    page.shows(".mark-bad", "db ")
    page.shows(".panel", "Nothing was changed")  # it has listened

    page.open(f"topology?router={site.router.id}")
    page.click(".panel a.small", "10.0.1.1")
    page.shows(".effect", "tcp/5432")
    page.shows(".wire.cut")
    page.open(f"topology?router={site.router.id}")
    page.click(".panel a.small", "10.0.0.1")  # a route needs it
    page.shows(".panel [role=alert]", "Refused", "route")
    page.open(f"topology?router={site.router.id}")
    page.click(".panel a.small", "192.0.2.0/24")
    page.shows(".panel", "The route of router edge", "Nothing was changed")
    assert site.cloud.api.get("router", site.router.id)["routes"]

    # No request that the page makes is beyond what-if, so the browser is given such an answer.
    page.run("""
        const real = fetch;
        const answer = {lost: [], gained: [], unjudged: ["It is too hard."]};
        window.fetch = (url, options) =>
            options.body ? ((window.fetch = real), Response.json(answer)) : real(url, options);
    """)
    page.open(f"what-if?remove=gateway&router={site.router.id}")
    page.shows(".panel", "Not all of this could be judged", "It is too hard.")
    assert "No traffic" not in page.text(".panel")


def a_ports_packets_and_history_show(site, page):
    cloud, web = site.cloud, site.web
    [interface] = cloud.api.list("port", network_id=site.front.id, device_id=site.router.id)
    refused = datagram((web.mac, web.ip), (interface["mac_address"], site.db.ip), b"let me in")

    def knocks_until_it_shows(selector, text):
        page.until(lambda: web.send(refused) or text in page.text(selector), f"{selector} lacks {text}")

    page.open(f"topology?port={site.db.port.id}&tab=flow-log")
    page.shows(".panel", "No entries for this port")
    log = {"resource_type": "security_group", "target_id": site.db.port.id, **site.own}
    log = cloud.api.call("POST", "/v2.0/log/logs", {"log": log})["log"]
    cloud.cleanup.callback(cloud.api.call, "DELETE", f"/v2.0/log/logs/{log['id']}")
    knocks_until_it_shows(".entry", "In from web")

    page.click(".tabs a", "Capture")
    page.fill(seconds="600", count="2" + Keys.ENTER)
    knocks_until_it_shows(".callout", "2 packets captured, 2 dropped")
    page.click("a[download]")
    file = page.downloads / f"{site.db.port.id}.pcap"
    wait_until(lambda: file.exists() and file.stat().st_size, "the download")
    assert run("ovs-ofctl", "parse-pcap", str(file)).count(f"nw_src={web.ip},nw_dst={site.db.ip}") == 2

    def counted():
        page.click(".panel .button", "Refresh")
        page.lacks(".panel .spinner")
        return "No ingress rule" in page.text(".panel")

    page.click(".tabs a", "Drops")
    page.until(counted, "no drop is counted")
    page.click(".tabs a", "Audit")
    page.shows(".entry", f"Create port db {site.hostile}")
    assert "hv2" not in page.text()


def keystone_takes_a_password_or_a_token(site, page):
    keystone, account = site.keystone, site.account
    admin = keystone.issue(keystone.account("cloud", "admin"))
    page.open(f"topology?port={site.web.port.id}")
    site.start_with("keystone", admin)
    page.driver.refresh()
    page.fill(user=account.name, project=account.project_name, password="wrong-password" + Keys.ENTER)
    page.shows(".sign-in", "Keystone does not accept this user")
    page.fill(password=account.password + Keys.ENTER)
    page.shows(".panel h2", "web")
    page.shows(".user", account.name)
    trail = site.cloud.api.http.get("/baryon/v1/audit").text
    trail += site.lab.controllers["controller1"].server.log.read_text()
    assert "sign-in" in trail
    assert not [each for each in ("wrong-password", account.password) if each in trail]

    page.click("[aria-label='Sign out']")
    page.click("button", "Use a token")
    assert page.run("return sessionStorage.length") == 0
    page.fill(token=admin + Keys.ENTER)
    page.shows(".bar nav", "Cloud")
    page.shows(".trees", "secret")


def the_page_comes_back_with_the_controller(site, page):
    site.cloud.kill("controller1")
    page.shows(".connection", "Offline")
    site.start_with("none")
    site.cloud.update(site.router, name="edge-again")
    page.shows(".trees", "edge-again")
    page.lacks(".banner:not([hidden])")
