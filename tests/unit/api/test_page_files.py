"""The web page's files, from a process with no engine."""

import re


def test_every_file_that_the_page_names_is_served_without_a_token(api, login):
    assert api.get("/ui", follow_redirects=False).headers["location"] == "ui/"
    wanted, seen = [""], set()
    while wanted:
        seen.add(name := wanted.pop())
        reply = api.get(f"/ui/{name}")
        assert reply.status_code == 200, name
        assert "default-src 'none'" in reply.headers["content-security-policy"]
        assert "unsafe" not in reply.headers["content-security-policy"]
        wanted += set(re.findall(r'"(?:\./)?([\w-]+\.(?:js|css|svg))"', reply.text)) - seen - set(wanted)

    assert {"main.js", "map.css", "capture.js"} < seen
    assert api.get(f"/ui/{name}", headers={"If-None-Match": reply.headers["etag"]}).status_code == 304
    assert [login("red").get(path).status_code for path in ("/ui/files.py", "/ui/..%2Ffiles.py")] == [404] * 2
    assert api.get("/baryon/v1/caller").status_code == 401
    assert api.get("/baryon/v1/sign-in").json() == {"auth": "token"}


def test_a_link_from_another_site_opens_the_page_and_nothing_else(api):
    linked = {"Sec-Fetch-Site": "cross-site"}

    assert api.get("/ui/", headers=linked).status_code == 200
    assert api.get("/v2.0/networks", headers=linked).status_code == 403


def test_a_member_gets_as_far_as_the_relay_with_what_the_page_asks(api, login):
    """Here nothing relays, so such a request finds no route."""
    member = login("red")

    def statuses(paths):
        return {member.get(f"/baryon/v1/{path}").status_code for path in paths.split()}

    assert statuses("topology search drops trace") == {404}
    assert statuses("cloud projects") == {403}
