"""The table [plugin.bgp]."""

from ipaddress import IPv4Address

from pydantic import Field, field_validator

from controller.settings import PluginSettings


class BgpSettings(PluginSettings):
    section = "bgp"
    # By default each speaker makes up its own.
    router_id: IPv4Address | None = None
    # How long a speaker outlives a controller that is frozen.
    silence_seconds: int = Field(10, ge=3, le=3600)

    @field_validator("router_id")
    @classmethod
    def _check_router_id(cls, address: IPv4Address | None) -> IPv4Address | None:
        if address and address.is_unspecified:
            raise ValueError("peers refuse the identifier 0.0.0.0")
        return address
