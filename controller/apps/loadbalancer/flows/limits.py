"""A UDP listener's `connection_limit`. The switch learns a flow for each stream, up to that many."""

from collections.abc import Iterator, Sequence
from math import ceil

from controller.apps.loadbalancer.flows import tables as b
from controller.apps.loadbalancer.model import Listener
from controller.pipeline import fields as f
from controller.pipeline.actions import Action, Copy, Drop, Learn, Resubmit, assign, load_address
from controller.pipeline.flow import Flow, Match
from controller.pipeline.table import Priority
from controller.pipeline.values import UNKNOWN

# What `scope` holds when no stream was found, and the switch has been asked to learn one. No key is so large.
_REFUSED = 1 << 31
_LEARNED = f.Field(f.SCOPE.name, f.SCOPE.oxm, 1, f.SCOPE.offset)
_LONGEST_IDLE_SECONDS = 65_535


def find_stream(listener: Listener, version: int) -> list[Action]:
    client = *load_address(f.CT_IPV4_SRC if version == 4 else f.CT_IPV6_SRC), Copy(f.CT_TP_SRC, f.SERVICE)
    return [*assign(exit=listener.key, scope=UNKNOWN), *client, Resubmit(b.STREAMS), Resubmit(b.LIMIT)]


def limit_streams(listener: Listener, serve: Sequence[Action]) -> Iterator[Flow]:
    stream = tuple(Copy(each, each) for each in (f.EXIT, f.ADDRESS, f.SERVICE))
    seconds = min(max(ceil(listener.timeout_client_data / 1000), 1), _LONGEST_IDLE_SECONDS)
    learn = Learn(
        b.STREAMS, f.EXIT, listener.key, listener.connection_limit, seconds, stream, f.SCOPE, True, _LEARNED
    )
    own = {"exit": listener.key}
    yield Flow(b.LIMIT, Match(**own, scope=UNKNOWN), assign(scope=_REFUSED), learn, Resubmit(b.LIMIT))
    yield Flow(b.LIMIT, Match(**own, scope=_REFUSED), Drop(b.Unserved.LISTENER_FULL))
    yield Flow(b.LIMIT, Match(**own), serve, priority=Priority.FALLBACK)
