"""Settings as people type them: files, variables and URLs. Each fault is a ValueError with its cause."""

import os
import re
import stat
import tomllib
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Any
from urllib.parse import quote

from pydantic_settings import BaseSettings, EnvSettingsSource
from pydantic_settings import SettingsError as UnreadableVariable
from sqlalchemy.engine import make_url
from sqlalchemy.exc import ArgumentError

# The password ends at the first "@" that a host and a name follow.
_PASSWORD = re.compile(r"^(postgresql[^/]*//[^:/]*:)(.*?)(@[^@/?]*/[^@?]*(?:\?.*)?)$")
_SEVERAL_HOSTS = re.compile(r"^(postgresql[^/]*//(?:[^/@]*@)?)([^/@?]+,[^/@?]+)(/[^?]*)\??(.*)")


def read_file(config: Path, known: Collection[str]) -> dict[str, Any]:
    try:
        values = _parse_file(config)
        for name in values:
            _require_known(name, known)
    except ValueError as error:
        raise ValueError(f"{config}: {error}") from None
    if _has_password(values.get("database")) or "metrics_token" in values:
        require_private(config)
    return values


def _parse_file(config: Path) -> dict[str, Any]:
    try:
        values = plain_keys(trimmed(tomllib.loads(config.read_text(encoding="utf-8-sig"))))
    except OSError as error:
        raise ValueError(f"cannot be read: {error.strerror}") from None
    except UnicodeError:
        raise ValueError("is not UTF-8. Save it again as that") from None
    except (ValueError, RecursionError) as error:
        raise ValueError(f"is not valid TOML: {error}") from None
    if not values:
        raise ValueError("has no settings. If the defaults are meant, with no authentication, name no file")
    return values


def read_variables(model: type[BaseSettings], others: Iterable[str] = ()) -> dict[str, Any]:
    """Those with the model's prefix are its settings, unless a pattern in `others` fits the rest."""
    prefix = model.model_config.get("env_prefix", "")
    known = [f"{prefix}{name}".upper() for name in model.model_fields]
    for name in map(str.upper, os.environ):
        if name.startswith(prefix) and not any(re.fullmatch(prefix + other, name) for other in others):
            _require_known(name, known)
    source = EnvSettingsSource(model)
    source.env_vars = {name: value for name, value in trimmed(dict(source.env_vars)).items() if value}
    try:
        return source()
    except UnreadableVariable as error:
        raise ValueError(f"{error}: {error.__cause__}. Its value must be JSON") from None


def _require_known(name: str, known: Collection[str]) -> None:
    if name not in known:
        close = get_close_matches(name, known, n=1, cutoff=0.75)
        advice = f"Is {close[0]} meant?" if close else f"The settings are: {', '.join(known)}"
        raise ValueError(f"{name!r} is not a setting. {advice}")


def require_private(path: Path) -> None:
    if path.stat().st_mode & (stat.S_IROTH | stat.S_IWOTH):
        raise ValueError(f"{path} holds a secret, and is open to every user. Run: chmod o= {path}")


def trimmed(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: trimmed(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(trimmed, value))
    return value.strip() if isinstance(value, str) else value


def plain_keys(table: dict[str, Any]) -> dict[str, Any]:
    plain: dict[str, Any] = {}
    for name, value in table.items():
        if (key := name.strip().lower().replace("-", "_")) in plain:
            raise ValueError(f"{key} is set twice")
        plain[key] = value
    return plain


def words(value: object) -> list[str]:
    """A list, or one text with commas."""
    return " ".join(map(str, value if isinstance(value, list | tuple) else [value])).replace(",", " ").split()


def database_url(text: str) -> str:
    """As SQLAlchemy wants it. No error repeats it, because it may hold a password."""
    scheme, _, rest = text.partition(":")
    text = f"{'postgresql' if scheme.lower() == 'postgres' else scheme.lower()}:{rest}"
    text = _PASSWORD.sub(lambda url: url[1] + quote(url[2], safe="%") + url[3], text)
    text = _SEVERAL_HOSTS.sub(_hosts_as_query, text)
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        url = None
    if not (url and url.database and url.drivername in ("sqlite", "postgresql", "postgresql+psycopg")):
        raise ValueError("it must be sqlite:///PATH or postgresql://USER:PASSWORD@HOST/NAME")
    if url.drivername == "sqlite" and url.host:
        raise ValueError(
            "a path follows three slashes, so an absolute one has four: sqlite:////var/baryon.db"
        )
    if url.drivername != "sqlite" and "@" in f"{url.host}{url.database}":
        raise ValueError("it is not clear where the password ends. Write an '@' in it as %40")
    if url.database == ":memory:":
        raise ValueError("a database in memory would lose everything; name a file")
    return text


def _has_password(database: object) -> bool:
    return bool(re.search(r"^postgres[^/]*//[^:/]*:.+@|[?&]password=", str(database), re.IGNORECASE))


def _hosts_as_query(url: re.Match[str]) -> str:
    """PostgreSQL's own `HOST,HOST` form."""
    start, hosts, name, query = url.groups()
    return f"{start}{name}?" + "&".join(filter(None, [*(f"host={host}" for host in hosts.split(",")), query]))
