"""What a controller and a speaker's process say to each other: a line of JSON each, in turn."""

from typing import TypedDict

ESTABLISHED, DIALLING = "established", "dialling"


class PeerOrder(TypedDict):
    remote_as: int
    password: str | None


class Order(TypedDict):
    # All of them, by address.
    peers: dict[str, PeerOrder]
    # Next hops by destination, of only what has changed. None withdraws.
    routes: dict[str, str | None]


# By a peer's address, one of the two states above, or why it has no session.
Report = dict[str, str]
