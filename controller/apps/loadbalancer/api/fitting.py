"""Which pools may stand behind a listener, as its default or through an L7 policy."""

from controller.apps.loadbalancer.model import MAX_USES_OF_A_POOL, L7Policy, Listener, Pool
from controller.model.errors import Conflict, InvalidInput
from controller.store.transaction import Transaction

_POOL_PROTOCOLS = {
    "HTTP": ("HTTP", "PROXY", "PROXYV2"),
    "TERMINATED_HTTPS": ("HTTP", "PROXY", "PROXYV2"),
    "HTTPS": ("HTTPS", "TCP", "PROXY", "PROXYV2"),
    "TCP": ("TCP", "HTTP", "HTTPS", "PROXY", "PROXYV2"),
    "UDP": ("UDP",),
}


def users_of(tx: Transaction, pool_id: str) -> list[Listener]:
    redirecting = {each.listener_id for each in tx.find(L7Policy, redirect_pool_id=pool_id)}
    return [*tx.find(Listener, default_pool_id=pool_id), *tx.among(Listener, "id", redirecting)]


def check_fit(listener: Listener, pool: Pool, field: str) -> None:
    if pool.loadbalancer_id != listener.loadbalancer_id:
        raise InvalidInput(field, f"pool {pool.id} belongs to another load balancer")
    if not (fitting := _POOL_PROTOCOLS.get(listener.protocol)):
        raise InvalidInput(field, f"a {listener.protocol} listener has no pool")
    if pool.protocol not in fitting:
        cause = (
            f"the pool of a {listener.protocol} listener is one of {', '.join(fitting)}, not {pool.protocol}"
        )
        raise InvalidInput("protocol", cause)
    if pool.uses_cookies and not (listener.reads_http or pool.protocol == "HTTP"):
        raise InvalidInput("session_persistence", f"the {listener.protocol} listener cannot see cookies")


def check_use(tx: Transaction, listener: Listener, pool_id: str) -> None:
    uses = {each.use_of_pool for each in users_of(tx, pool_id) if each.id != listener.id}
    if listener.use_of_pool not in uses and len(uses) >= MAX_USES_OF_A_POOL:
        message = (
            f"The listeners of pool {pool_id} may have {MAX_USES_OF_A_POOL} different "
            "sets of protocol, timeout_member_connect and timeout_member_data. Give this one another's."
        )
        raise Conflict("LimitExceeded", message)
