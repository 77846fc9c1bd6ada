"""What Neutron's requests do about Baryon: ask before they commit, and push after."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cache
from typing import Any

import sqlalchemy as sa
from keystoneauth1 import loading
from neutron_lib import constants, exceptions
from neutron_lib.db import api as db_api
from oslo_config import cfg, types
from oslo_log import log as logging

from baryon_neutron.client import Client, Refused, Unreachable
from baryon_neutron.source import NeutronSource
from baryon_neutron.sync import Item, Sync

log = logging.getLogger(__name__)

_GROUP = "baryon"
_OPTIONS = [
    cfg.ListOpt(
        "urls",
        types.URI(schemes=["http", "https"]),
        required=True,
        help="The REST API of each of Baryon's controllers.",
    ),
    cfg.IntOpt("resync_interval", default=15, min=1, help="Seconds between comparisons of revisions."),
    cfg.IntOpt("full_resync_interval", default=900, min=1, help="Seconds between pushes of everything."),
]


class NotHonoured(exceptions.BadRequest):
    message = "Baryon cannot do that. %(cause)s"


@cache
def sync() -> Sync:
    cfg.CONF.register_opts(_OPTIONS, _GROUP)
    loading.register_auth_conf_options(cfg.CONF, _GROUP)
    loading.register_session_conf_options(cfg.CONF, _GROUP)
    cfg.CONF.set_default("timeout", 20, _GROUP)
    if not cfg.CONF.baryon.urls:
        raise cfg.RequiredOptError("urls", cfg.OptGroup(_GROUP))
    auth = loading.load_auth_from_conf_options(cfg.CONF, _GROUP)
    session = loading.load_session_from_conf_options(cfg.CONF, _GROUP, auth=auth)
    return Sync(Client(session, cfg.CONF.baryon.urls), NeutronSource())


def check(kind: str, item: Item) -> None:
    """While Baryon is away Neutron goes on. What it then cannot honour is closed, and its status says so."""
    given = {name: value for name, value in item.items() if value is not constants.ATTR_NOT_SPECIFIED}
    try:
        with suppress(Unreachable):
            sync().check(kind, given)
    except Refused as refusal:
        raise NotHonoured(cause=str(refusal)) from None


def push(context: Any, changed: Mapping[str, Collection[str]], may_be_gone: bool = False) -> None:
    """The request has succeeded whatever comes of this."""

    def send(*_: object) -> None:
        try:
            sync().push(changed, may_be_gone)
        except (Unreachable, Refused) as error:
            log.warning("%s is left to the resync. %s", changed, error)
        except Exception:
            log.exception("%s is left to the resync.", changed)

    if db_api.is_session_active(context.session):  # such as for a project's default security group
        sa.event.listen(context.session, "after_commit", send, once=True)
    else:
        send()
