"""Neutron's dynamic-routing API."""

from dataclasses import dataclass, replace

from baryon_plugins.bgp.model import AdvertisedRoute, BgpPeer, BgpSpeaker
from baryon_plugins.bgp.stored_routes import stored_routes
from controller.model.agent import Agent
from controller.model.errors import BadRequest, Conflict, InvalidInput, NotFound
from controller.model.network import Network
from controller.model.values import Id
from controller.services.service import Event, Service, action, on
from controller.services.shared_rules import external_network
from controller.services.validation import Values

_UNTAGGED = frozenset({"list", "show", "create", "update", "delete"})
_NO_AGENTS = (
    "Baryon does not honour bgp_dragent_scheduler: every BGP speaker runs beside the leading controller, "
    "and no agent hosts one."
)


@dataclass(frozen=True)
class PeerChoice:
    bgp_peer_id: Id


@dataclass(frozen=True)
class NetworkChoice:
    network_id: Id


class BgpPeerService(Service[BgpPeer]):
    model = BgpPeer
    paths = ("/v2.0/bgp-peers",)
    operations = _UNTAGGED
    admin_only = True

    def build(self, values: Values) -> BgpPeer:
        peer = BgpPeer(**values)
        if peer.auth_type == "md5" and not peer.password:
            raise BadRequest("InvalidBgpPeerMd5Authentication", "A peer with auth_type md5 needs a password.")
        if peer.auth_type == "none" and peer.password:
            raise InvalidInput("password", "it would go unused; set auth_type to md5")
        return peer

    def revise(self, old: BgpPeer, values: Values) -> BgpPeer:
        # The stock client sends a null password with every change of name.
        password = values.pop("password", None) or old.password
        if password and old.auth_type == "none":
            message = f"BGP peer {old.id} has auth_type none, so it takes no password. Create one with md5."
            raise NotFound("BgpPeerNotAuthenticated", message)
        return replace(old, **values, password=password)


class BgpSpeakerService(Service[BgpSpeaker]):
    model = BgpSpeaker
    paths = ("/v2.0/bgp-speakers",)
    extensions = (
        ("bgp", "Neutron BGP Dynamic Routing Extension"),
        ("bgp_4byte_asn", "BGP 4-byte AS numbers"),
    )
    operations = _UNTAGGED
    admin_only = True
    unserved = (
        ("/v2.0/agents/{agent_id}/bgp-drinstances", _NO_AGENTS),
        ("/v2.0/agents/{agent_id}/bgp-drinstances/{id}", _NO_AGENTS),
    )

    def build(self, values: Values) -> BgpSpeaker:
        for network_id in values.get("networks", ()):
            external_network(self.context.service(Network), network_id)
        return BgpSpeaker(**values)

    @action(gives={"bgp_peer_id": Id})
    def add_bgp_peer(self, speaker: BgpSpeaker, body: PeerChoice) -> Values:
        """All speakers dial from one host, so a peer could not tell two of them apart."""
        peer = self.context.service(BgpPeer).get(body.bgp_peer_id)
        if peer.id in speaker.peers:
            raise Conflict(
                "DuplicateBgpPeerIpException", f"BGP speaker {speaker.id} already has peer {peer.id}."
            )
        namesakes = {each.id for each in self.tx.find(BgpPeer, peer_ip=peer.peer_ip)}
        for other in self.tx.find(BgpSpeaker):
            if namesakes.intersection(other.peers):
                raise Conflict(
                    "DuplicateBgpPeerIpException",
                    f"BGP speaker {other.id} already has a peer at {peer.peer_ip}. An address takes one "
                    "session from a controller: remove that peer first, or use another of its addresses.",
                )
        self.save(speaker, replace(speaker, peers=(*speaker.peers, peer.id)))
        return {"bgp_peer_id": peer.id}

    @action(gives={"bgp_peer_id": Id})
    def remove_bgp_peer(self, speaker: BgpSpeaker, body: PeerChoice) -> Values:
        if body.bgp_peer_id not in speaker.peers:
            message = f"BGP speaker {speaker.id} does not have the peer {body.bgp_peer_id}."
            raise NotFound("BgpSpeakerPeerNotAssociated", message)
        self.save(speaker, replace(speaker, peers=_without(speaker.peers, body.bgp_peer_id)))
        return {"bgp_peer_id": body.bgp_peer_id}

    @action(gives={"network_id": Id})
    def add_gateway_network(self, speaker: BgpSpeaker, body: NetworkChoice) -> Values:
        network = external_network(self.context.service(Network), body.network_id)
        if network.id in speaker.networks:
            message = f"BGP speaker {speaker.id} already has the network {network.id}."
            raise Conflict("BgpSpeakerNetworkBindingError", message)
        self.save(speaker, replace(speaker, networks=(*speaker.networks, network.id)))
        return {"network_id": network.id}

    @action(gives={"network_id": Id})
    def remove_gateway_network(self, speaker: BgpSpeaker, body: NetworkChoice) -> Values:
        if body.network_id not in speaker.networks:
            message = f"BGP speaker {speaker.id} does not have the network {body.network_id}."
            raise NotFound("BgpSpeakerNetworkNotAssociated", message)
        self.save(speaker, replace(speaker, networks=_without(speaker.networks, body.network_id)))
        return {"network_id": body.network_id}

    @action("GET", gives={"advertised_routes": tuple[AdvertisedRoute, ...]})
    def get_advertised_routes(self, speaker: BgpSpeaker, body: object) -> Values:
        return {"advertised_routes": stored_routes(self.tx, speaker)}

    @action("GET", path="bgp-dragents", gives={"agents": tuple[Agent, ...]})
    def list_bgp_dragents(self, speaker: BgpSpeaker, body: object) -> Values:
        """No agent hosts a speaker."""
        return {"agents": []}

    @on(Event.DELETING, BgpPeer)
    def forget_peer(self, peer: BgpPeer) -> None:
        for speaker in self.tx.find(BgpSpeaker):
            self.save(speaker, replace(speaker, peers=_without(speaker.peers, peer.id)))

    @on(Event.DELETING, Network)
    def forget_network(self, network: Network) -> None:
        for speaker in self.tx.find(BgpSpeaker):
            self.save(speaker, replace(speaker, networks=_without(speaker.networks, network.id)))


def _without(ids: tuple[str, ...], unwanted: str) -> tuple[str, ...]:
    return tuple(each for each in ids if each != unwanted)
