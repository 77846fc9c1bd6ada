from controller.lab.api import COLLECTIONS
from controller.lab.waiting import wait_until

PATH = "/v2.0/log/logs"
COLLECTIONS["log"] = (PATH, "logs")
POLICIES = {"loggable_resource": ("stranger reader member service", "")}


def log(api, resource_type="security_group", **fields):
    return api.call("POST", PATH, {"log": {"resource_type": resource_type} | fields})["log"]


def entries(api, **query):
    return api.call("GET", "/baryon/v1/flow-log", **{"limit": 1000} | query)["entries"]


def entry(api, port, **fields):
    """Waits for the port's entry that has these fields."""

    def found():
        return next((each for each in entries(api, port=port.id) if fields.items() <= each.items()), None)

    return wait_until(found, f"an entry with {fields}")


def hints(samples, kind):
    return {"resource_type": "security_group"} if kind == "log" else {}


def furnish(rig):
    for project_id in {port["project_id"] for port in rig.api.list("port")}:
        for resource_type in ("security_group", "firewall_group"):
            log(rig.api, resource_type, project_id=project_id)
    rig.converge()


def populate(api):
    port = next(each for each in api.list("port") if each["security_groups"])
    log(api, name="ssh", event="DROP", resource_id=port["security_groups"][0], target_id=port["id"])


def clean(api):
    for each in api.call("GET", PATH)["logs"]:
        api.call("DELETE", f"{PATH}/{each['id']}")
