"""The table [plugin.bgp]."""

from ipaddress import IPv4Address

from pydantic import Field, field_validator

from controller.settings import PluginSettings


class BgpSettings(PluginSettings):
    section = "bgp"
    router_id: IPv4Address | None = None
    """The BGP identifier of this controller's speakers. Unset, it is an address in 10.0.0.0/8, hashed from
    the speaker and the controller."""
    silence_seconds: int = Field(10, ge=3, le=3600)
    """How long a speaker outlives a controller that is frozen."""
    restart_seconds: int = Field(120, ge=0, le=4095)
    """How long a peer keeps the routes of a session that has ended. 0 turns graceful restart off."""

    @field_validator("router_id")
    @classmethod
    def _check_router_id(cls, address: IPv4Address | None) -> IPv4Address | None:
        if address and address.is_unspecified:
            raise ValueError("peers refuse the identifier 0.0.0.0")
        return address
