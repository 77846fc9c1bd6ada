"""L7 policies, judged by real haproxy."""

from tests.support.balancing import Balancer, Browser, Web

# A rule, a request that it matches, and one that it does not. A request is a path and headers.
ODD = "a'b\"c $HOME #d \\n %[src] { } || if"
RULES = [
    (("PATH", "EQUAL_TO", "/exact"), "/exact?x", "/exact/"),
    (("PATH", "STARTS_WITH", "/api"), "/api/1", "/x/api"),
    (("PATH", "ENDS_WITH", "-m"), "/x-m", "/-mx"),
    (("PATH", "CONTAINS", "$x"), "/a$xb", "/axb"),
    (("PATH", "REGEX", r".*/v\d+/(a|b)$"), "/" + "w" * 8000 + "/v12/b", "/" + "w" * 8000 + "/v/b"),
    (("FILE_TYPE", "EQUAL_TO", "jpg"), "/a.jpg", "/a.jpg.txt"),
    (("FILE_TYPE", "REGEX", r"\.gifv?$"), "/a.gif", "/agif"),
    (("HOST_NAME", "EQUAL_TO", "shop.test"), {"Host": "SHOP.test:80"}, {"Host": "my.shop.test"}),
    (("HOST_NAME", "REGEX", r"^w+\.test$"), {"Host": "WWW.test"}, {"Host": "www.tests"}),
    (("HEADER", "EQUAL_TO", ODD, "X-Odd#$"), {"X-Odd#$": ODD}, {"X-Odd#$": "if"}),
    (("HEADER", "EQUAL_TO", "b", "X-List"), {"X-List": "a, b"}, {"X-List": "ab"}),
    (("HEADER", "REGEX", r"^one two\ '#\$", "X-Words"), {"X-Words": "one two '#$"}, {"X-Words": "one"}),
    (("COOKIE", "STARTS_WITH", "beta", "track"), {"Cookie": "a=b; track=beta2"}, {"Cookie": "other=beta"}),
    (("COOKIE", "REGEX", "^[0-9]+$", "user"), {"Cookie": "user=42"}, {"Cookie": "user=x42"}),
]


def rule(type_, comparison, value, key=None, **more):
    return {"type": type_, "compare_type": comparison, "value": value, "key": key} | more


def test_every_action_and_comparison(cloud):
    network = cloud.network("10.0.0.0/24")
    guest = cloud.guest(network, on="hv2")
    usual, special = Web(cloud, guest, "usual"), Web(cloud, guest, "special", port=81)
    balancer, client = Balancer(cloud, network), cloud.guest(network, on="hv3")
    pool = {"name": "special", "protocol": "HTTP", "lb_algorithm": "SOURCE_IP_PORT"}
    cloud.api.create("pool", loadbalancer_id=balancer.id, members=[special.as_member()], **pool)
    to_pool = {"action": "REDIRECT_TO_POOL", "redirect_pool": {"name": "special"}}
    url = "https://new.test/a%20b?c=$HOME&d=%[src]#'e\"\\"
    staff = rule("HEADER", "EQUAL_TO", "yes", "X-Staff", invert=True)
    listener = balancer.listen(
        80,
        usual,
        l7policies=[
            *(to_pool | {"rules": [rule(*each)]} for each, _, _ in RULES),
            {"action": "REDIRECT_TO_URL", "redirect_url": url, "rules": [rule("PATH", "EQUAL_TO", "/old")]},
            {
                "action": "REDIRECT_PREFIX",
                "redirect_prefix": "https://new.test",
                "redirect_http_code": 308,
                "rules": [rule("PATH", "STARTS_WITH", "/moved")],
            },
            {"action": "REJECT", "rules": [rule("PATH", "STARTS_WITH", "/api/admin"), staff]},
            {"action": "REJECT", "rules": [rule("PATH", "REGEX", "^/x.*y.{,2}?.*[[:upper:]z]$")]},
            {"action": "REJECT", "rules": [rule("PATH", "REGEX", "^/(a+)+b|c$")]},
            {"action": "REJECT", "rules": [rule("PATH", "STARTS_WITH", "/", admin_state_up=False)]},
            {"action": "REJECT", "rules": [rule("PATH", "STARTS_WITH", "/")], "admin_state_up": False},
        ],
    )

    def ask(request, **headers):
        browser = Browser(client, balancer.ip)
        text = browser.get(request, **headers) if isinstance(request, str) else browser.get(**request)
        return (
            text
            if browser.reply.status == 200
            else (browser.reply.status, browser.reply.getheader("Location"))
        )

    assert [(each, ask(hit), ask(miss)) for each, hit, miss in RULES] == [
        (each, "special", "usual") for each, _, _ in RULES
    ]
    assert (ask("/old"), ask("/moved/x?y")) == ((302, url), (308, "https://new.test/moved/x?y"))
    assert (ask("/api/admin"), ask("/api/admin", **{"X-Staff": "yes"})) == ((403, None), "special")
    # A search that is given up lets nothing past.
    assert [ask(f"/{'a' * 3}c"), ask(f"/{'a' * 60}xbc"), ask("/aaa")] == [(403, None), (400, None), "usual"]
    assert (ask("/x1y2z"), ask("/" + "xy" * 7000)) == ((403, None), (400, None))
    assert ask({"X-Words": "a," * 100}) == (400, None)

    # Python compiles this regex, and haproxy does not.
    rules = [rule("PATH", "STARTS_WITH", "/private"), rule("PATH", "REGEX", "(((ab){200}){200}){200}")]
    policy = cloud.api.create("l7policy", listener_id=listener["id"], action="REJECT", rules=rules)
    balancer.settle()
    good, bad = cloud.api.call("GET", f"/v2/lbaas/l7policies/{policy['id']}/rules")["rules"]
    assert (good["provisioning_status"], bad["provisioning_status"]) == ("ACTIVE", "ERROR")
    assert "too large" in bad["status_reason"]
    assert (ask("/private"), ask("/"), ask("/a.gif")) == ((403, None), "usual", "special")

    cloud.api.create("listener", loadbalancer_id=balancer.id, protocol="PROMETHEUS", protocol_port=9100)
    balancer.settle()
    assert listener["id"] in Browser(client, balancer.ip, 9100).get("/metrics")
