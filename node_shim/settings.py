"""The shim's settings. A flag beats a BARYON_SHIM_* variable, which beats the TOML file."""

import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    HttpUrl,
    IPvAnyAddress,
    SecretStr,
    model_validator,
)
from pydantic_settings import BaseSettings, EnvSettingsSource, NoDecode, SettingsConfigDict

TLS_FILES = ("ca.pem", "key.pem", "cert.pem")


def _endpoint(text: str) -> str:
    parts = re.fullmatch(r"(?:[\w.-]+|\[[0-9a-fA-F:.]+\]):(\d{1,5})", text.strip())
    if not (parts and 0 < int(parts[1]) < 65536):
        raise ValueError(f"{text!r} is not HOST:PORT with a port from 1 to 65535")
    return parts[0]


def _state_folder(path: Path) -> Path:
    """It is named in config files, and holds sockets, whose paths are short."""
    if not re.fullmatch(r"/[\w./-]{1,39}", str(path), re.ASCII):
        raise ValueError("it must be an absolute path of at most 40 letters, digits, '.', '_', '-' and '/'")
    return path


def _tls_folder(path: Path) -> Path:
    if missing := [name for name in TLS_FILES if not os.access(path / name, os.R_OK)]:
        raise ValueError(f"{path / missing[0]} cannot be read. Make the folder with: baryon pki node")
    return path


_LIST = BeforeValidator(lambda value: value.replace(",", " ").split() if isinstance(value, str) else value)


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="BARYON_SHIM_", env_ignore_empty=True, frozen=True, use_attribute_docstrings=True
    )

    node: str = Field(min_length=1)
    """The node's name, as in `baryon node list`."""
    controllers: Annotated[
        tuple[Annotated[str, AfterValidator(_endpoint)], ...], NoDecode, _LIST, Field(min_length=1)
    ]
    """Each controller's `grpc` address, or under TLS its `shims` address."""
    state: Annotated[Path, AfterValidator(_state_folder)] = Path("/run/baryon-shim")
    """Where configs and pid files are kept: a folder that the user `nobody` can enter."""
    tls: Annotated[Path, AfterValidator(_tls_folder)] | None = None
    """A folder from `baryon pki node`."""
    upstream_resolvers: Annotated[tuple[IPvAnyAddress, ...], NoDecode, _LIST] = ()
    """Asked, through the network's router, for names that are not the guests'."""
    nova_metadata_url: HttpUrl | None = None
    """Such as `http://192.0.2.5:8775`. Without it no metadata is served."""
    metadata_secret: SecretStr | None = None
    """Nova's `metadata_proxy_shared_secret`."""

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.nova_metadata_url and not self.metadata_secret:
            raise ValueError("nova_metadata_url needs metadata_secret: Nova's metadata_proxy_shared_secret")
        return self


def load_settings(config: Path | None, **flags: Any) -> Settings:
    written = tomllib.loads(config.read_text(encoding="utf-8-sig")) if config else {}
    written = {name.lower().replace("-", "_"): value for name, value in written.items()}
    return Settings(**written | EnvSettingsSource(Settings)() | {k: v for k, v in flags.items() if v})
