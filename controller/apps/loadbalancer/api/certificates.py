"""The rules of TLS on listeners and pools, and the check that a caller may use a certificate."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from typing import TypeVar

from controller.apps.loadbalancer import values_tls as tls
from controller.apps.loadbalancer.model import Listener, Pool, TlsEnd
from controller.apps.loadbalancer.values_tls import SecretName
from controller.model.errors import InvalidInput, Malformed
from controller.services.policy import ADMINS, Permission
from controller.services.service import Context

E = TypeVar("E", bound=TlsEnd)

_MOST_NEW = 100
# Barbican knows no token but Keystone's, so with Baryon's own tokens it cannot tell whose a secret is.
_USE_ANY = Permission("baryon:use_certificates", ADMINS)


def checked_listener(listener: Listener) -> Listener:
    protocol, ca = listener.protocol, listener.client_ca_tls_container_ref
    if listener.secrets and protocol not in ("TERMINATED_HTTPS", "PROMETHEUS"):
        raise InvalidInput("protocol", f"a {protocol} listener takes no certificate. Use TERMINATED_HTTPS")
    if (ca or protocol == "TERMINATED_HTTPS") and not listener.terminates_tls:
        raise InvalidInput("default_tls_container_ref", "the listener needs this, or sni_container_refs")
    if not ca and (listener.client_authentication != "NONE" or listener.client_crl_container_ref):
        raise InvalidInput("client_ca_tls_container_ref", "client authentication and a CRL need it")
    if listener.hsts_max_age is None and (listener.hsts_include_subdomains or listener.hsts_preload):
        raise InvalidInput("hsts_max_age", "hsts_include_subdomains and hsts_preload need it")
    if listener.hsts_max_age is not None and protocol != "TERMINATED_HTTPS":
        raise InvalidInput("hsts_max_age", "it is for TERMINATED_HTTPS listeners")
    return _with_defaults(listener, tls.DEFAULT_ALPN) if listener.terminates_tls else listener


def checked_pool(pool: Pool) -> Pool:
    if pool.protocol == "UDP" and (pool.tls_enabled or pool.secrets):
        raise InvalidInput("tls_enabled", "a UDP pool has no TLS")
    if pool.crl_container_ref and not pool.ca_tls_container_ref:
        raise InvalidInput("ca_tls_container_ref", "a CRL needs it")
    if not pool.tls_enabled:
        return pool
    # The others may carry a client's own bytes, whose protocol haproxy cannot promise.
    return _with_defaults(pool, tls.DEFAULT_ALPN if pool.protocol == "HTTP" else None)


def _with_defaults(end: E, alpn: tuple[str, ...] | None) -> E:
    ciphers, versions = end.tls_ciphers or tls.DEFAULT_CIPHERS, end.tls_versions or tls.DEFAULT_VERSIONS
    if not tls.split_ciphers(ciphers)[0] and tls.VERSIONS[-1] not in versions:
        raise InvalidInput("tls_ciphers", "all are for TLSv1.3, which is not among the tls_versions")
    filled = {"tls_ciphers": ciphers, "tls_versions": versions, "alpn_protocols": end.alpn_protocols or alpn}
    return replace(end, **filled)  # type: ignore[arg-type]


def check_of(context: Context) -> Callable[[], None] | None:
    """For the secrets that a transaction has given to a listener or a pool, wherever in the request."""
    tx, added = context.tx, set[SecretName]()
    for key, new in tx.changes.items():
        if isinstance(new, TlsEnd):
            old = tx.before.get(key)
            added |= set(new.secrets).difference(old.secrets if isinstance(old, TlsEnd) else ())
    if not added:
        return None
    if len(added) > _MOST_NEW:
        raise Malformed(f"A request names at most {_MOST_NEW} new certificates. Send several.")
    if not context.caller.token:
        context.caller.authorize(_USE_ANY, why="Without Keystone, only an admin may name a certificate.")
    return partial(_admit, sorted(added), context.caller.token)


def _admit(names: Collection[SecretName], token: str) -> None:
    from controller.apps.loadbalancer import barbican  # openstacksdk is slow to load

    try:
        barbican.admit(names, token)
    except barbican.Unusable as error:
        raise InvalidInput("a certificate", str(error)) from None
