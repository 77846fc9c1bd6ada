"""Where things are inside a stack, and its settings files."""

import re
from functools import cache
from pathlib import Path
from string import Template

from controller.lab.plan import MANAGEMENT_SUBNET, NOVA_ADDRESS

CLONE = Path(__file__).parents[1]
ETC = CLONE / "stack/etc"
STATE = Path("/var/lib/stack")
VENV = Path("/usr/local/openstack")
PKI = STATE / "pki"
BARYON_CA = PKI / "authorities/controllers.pem"
SECRET_FILE = STATE / "password"

# OpenStack's own services run on the lab's host `mgmt`.
MGMT = NOVA_ADDRESS
CONTROLLER = str(MANAGEMENT_SUBNET[11])
# `mgmt` is on the public network too, so that the shell reaches floating IPs.
SHELL_ADDRESS = "203.0.113.2"
KEYSTONE_URL = f"http://{MGMT}:5000/v3"
BARYON_URL = f"https://{CONTROLLER}:9696"
HORIZON_URL = "http://mgmt"
NO_HORIZON = "-"
REGION = "RegionOne"


@cache
def password() -> str:
    """Of every account. It is new with each stack, because other users of the machine can reach Horizon."""
    return SECRET_FILE.read_text()


def credentials(user: str, project: str | None = None) -> dict[str, str]:
    return {
        "auth_url": KEYSTONE_URL,
        "username": user,
        "password": password(),
        "project_name": project or user,
        "user_domain_name": "Default",
        "project_domain_name": "Default",
    }


def sample(name: str, root: Path = STATE) -> str:
    """A file of deploy/, with the stack's addresses and secrets, and its /etc below `root`."""
    ours = {
        "https://192.0.2.5": f"http://{MGMT}",  # nothing outside the stack reaches its Keystone
        "192.0.2.5": MGMT,
        "192.0.2.11": CONTROLLER,
        "PASSWORD": password(),
        "SECRET": password(),
        "/etc": f"{root}/etc",
        "/var/lib/baryon": str(root),
    }
    placeholder = rf"(?<![\w.])({'|'.join(map(re.escape, ours))})\b"
    return re.sub(placeholder, lambda found: ours[found[0]], (CLONE / "deploy" / name).read_text())


def template(name: str, **values: object) -> str:
    """A file of stack/etc/, filled in."""
    user = "neutron" if name == "neutron.conf" else "nova"
    account = credentials(user, "service") | {"auth_type": "password", "region_name": REGION}
    return Template((ETC / name).read_text()).substitute(
        values,
        account="\n".join(f"{key} = {value}" for key, value in account.items()),
        database=f"mysql+pymysql://root@{MGMT}",
        mgmt=MGMT,
        password=password(),
        state=STATE,
        venv=VENV,
    )


def write(path: Path, text: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def write_nova_conf(root: Path, host: str, address: str) -> Path:
    path = root / "etc/nova/nova.conf"
    write(path.with_name("baryon-ca.pem"), BARYON_CA.read_text())
    return write(
        path, template("nova.conf", host=host, address=address, file=path) + sample("nova.conf", root)
    )
