"""The shim's settings. A flag beats a BARYON_SHIM_* variable, which beats the TOML file."""

import os
import re
import stat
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
_PREFIX = "BARYON_SHIM_"


class SettingsError(ValueError):
    """The message names the cause."""


def _require_private(path: Path) -> None:
    if path.stat().st_mode & (stat.S_IROTH | stat.S_IWOTH):
        raise SettingsError(f"{path} holds a secret, and is open to every user. Run: chmod o= {path}")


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
    _require_private(path / "key.pem")
    return path


def _base_url(url: HttpUrl) -> HttpUrl:
    if url.username or url.password or url.query or url.fragment:
        raise ValueError("it may have a path, but no user, password, query or fragment")
    return url


def _items(value: object) -> list[str]:
    return " ".join(map(str, value if isinstance(value, list | tuple) else [value])).replace(",", " ").split()


_LIST = BeforeValidator(_items)


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix=_PREFIX, env_ignore_empty=True, frozen=True, use_attribute_docstrings=True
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
    """Asked, through the network's router, for names that are not the instances'."""
    nova_metadata_url: Annotated[HttpUrl, AfterValidator(_base_url)] | None = None
    """Such as `http://192.0.2.5:8775` or `https://nova.example.org/metadata`. Without it no metadata is
    served."""
    metadata_secret: SecretStr | None = None
    """Nova's `metadata_proxy_shared_secret`."""

    @classmethod
    def settings_customise_sources(cls, *_: Any, **sources: Any) -> tuple[Any, ...]:
        """`load_settings` reads the variables."""
        return (sources["init_settings"],)

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.nova_metadata_url and not self.metadata_secret:
            raise ValueError("nova_metadata_url needs metadata_secret: Nova's metadata_proxy_shared_secret")
        return self


def load_settings(config: Path | None, **flags: Any) -> Settings:
    known = {f"{_PREFIX}{name}".upper() for name in Settings.model_fields}
    for name in os.environ:
        if name.upper().startswith(_PREFIX) and name.upper() not in known:
            raise SettingsError(f"{name!r} is not a setting. The variables are: {', '.join(sorted(known))}")
    given = _trimmed(EnvSettingsSource(Settings)()) | _trimmed(flags)
    return Settings(**(_read_file(config) if config else {}) | {k: v for k, v in given.items() if v})


def _read_file(config: Path) -> dict[str, Any]:
    try:
        written = tomllib.loads(config.read_text(encoding="utf-8-sig"))
    except UnicodeError:
        raise SettingsError(f"{config}: is not UTF-8. Save it again as that") from None
    except (OSError, ValueError, RecursionError) as error:
        raise SettingsError(f"{config}: is not a readable TOML file: {error}") from None
    values: dict[str, Any] = {}
    for name, value in _trimmed(written).items():
        if (key := name.strip().lower().replace("-", "_")) in values:
            raise SettingsError(f"{config}: {key} is set twice")
        values[key] = value
    if "metadata_secret" in values:
        _require_private(config)
    return values


def _trimmed(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value.strip() if isinstance(value, str) else value for name, value in values.items()}
