"""The rules of IKE and IPsec policies."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any, TypeVar

from baryon_plugins.vpn.model import IKEPolicy, IPsecPolicy, IPsecSiteConnection, Policy
from baryon_plugins.vpn.values import Lifetime, Quoted
from controller.model.errors import BadRequest, Conflict
from controller.services.service import Service
from controller.services.validation import Values

P = TypeVar("P", bound=Policy)

OPERATIONS = Service.operations - {"tag"}
_IKEV1_CIPHERS = ("3des", "aes-128", "aes-192", "aes-256")


def merged(values: Values, name: str, old: Any) -> Values:
    """The values, where what a request leaves out of the object `name` is as in `old`."""
    if name not in values:
        return values
    sent = {each.name: getattr(values[name], each.name, None) for each in fields(old)}
    given = {key: int(each) if isinstance(each, int) else each for key, each in sent.items()}
    return values | {name: replace(old, **{key: each for key, each in given.items() if each is not None})}


class PolicyService(Service[P]):
    operations = OPERATIONS
    _echoes_quotes = False

    def build(self, values: Values) -> P:
        return super().build(merged(values, "lifetime", Lifetime()))

    def revise(self, old: P, values: Values) -> P:
        new = super().revise(old, merged(values, "lifetime", old.lifetime))
        if replace(new, name=old.name, description=old.description) != old:
            self.release(old)
        return new

    def update(self, old: P, values: Values) -> P:
        self._echoes_quotes = isinstance(getattr(values.get("lifetime"), "value", None), Quoted)
        return super().update(old, values)

    def as_seen(self, resources: Sequence[P]) -> Sequence[P]:
        """Neutron's reply to an update has the lifetime as it was sent, and Tempest holds it to that."""
        if not self._echoes_quotes:
            return resources
        texts: list[Any] = [str(each.lifetime.value) for each in resources]
        return [
            replace(each, lifetime=Lifetime(value=text)) for each, text in zip(resources, texts, strict=True)
        ]

    def release(self, resource: P) -> None:
        for user in self.tx.find(IPsecSiteConnection, **{f"{self.kind.singular}_id": resource.id}):
            message = (
                f"{self.kind.spoken} {resource.id} is in use by connection {user.id}, "
                "so it can be neither changed nor deleted."
            )
            raise Conflict(f"{self.model.__name__}InUse", message)


class IKEPolicyService(PolicyService[IKEPolicy]):
    model = IKEPolicy
    paths = ("/v2.0/vpn/ikepolicies",)

    def checked(self, policy: IKEPolicy) -> IKEPolicy:
        cipher, integrity = policy.encryption_algorithm, policy.auth_algorithm
        for algorithm, is_old in ((cipher, cipher in _IKEV1_CIPHERS), (integrity, "sha" in integrity)):
            if policy.ike_version == "v1" and not is_old:
                raise BadRequest("IkeValidationFailure", f"IKEv1 has no {algorithm}. Set ike_version to v2.")
        return policy


class IPsecPolicyService(PolicyService[IPsecPolicy]):
    model = IPsecPolicy
    paths = ("/v2.0/vpn/ipsecpolicies",)
