"""Baryon's own account in the cloud, from the `OS_*` variables or the cloud that `OS_CLOUD` names."""

import json
import os
from pathlib import Path
from typing import Any

import yaml
from keystoneauth1.adapter import Adapter
from keystoneauth1.exceptions import ClientException
from keystoneauth1.identity import BaseIdentityPlugin
from keystoneauth1.session import Session
from openstack.config import OpenStackConfig
from openstack.config.cloud_region import CloudRegion
from openstack.exceptions import ConfigException, SDKException

from controller.settings import SettingsError

ANSWER_SECONDS = 5.0


class Clouds(OpenStackConfig):
    """The library passes over a file that it cannot parse, and may take the cloud from another."""

    def _load_yaml_json_file(self, filelist: list[str]) -> tuple[str, dict[str, Any]] | tuple[None, None]:
        for path in (each for each in filelist if os.access(each, os.R_OK)):
            try:
                with Path(path).open("rb") as file:  # from a stream, no error quotes a password's line
                    return path, _filled_in(
                        json.load(file) if path.endswith(".json") else yaml.safe_load(file)
                    )
            except (UnicodeError, yaml.reader.ReaderError):
                raise ConfigException(f"{path} is not UTF-8 text. Save it again as that") from None
            except (OSError, ValueError, yaml.YAMLError) as error:
                raise ConfigException(f"{path} cannot be read: {' '.join(str(error).split())}") from None
        return None, None


def _filled_in(value: Any) -> Any:
    """A key with no value is unset. The library would crash on some."""
    if not isinstance(value, dict):
        return value
    return {key: _filled_in(item) for key, item in value.items() if item is not None}


def service_session() -> Session:
    """A session that signs in at first use, and again whenever its token runs out."""
    return _account("auth")[1]


def catalog_api(service_type: str, setting: str) -> Adapter:
    """As the catalog has it for the account's region and interface. An error starts with `setting`."""
    cloud, session = _account(setting)
    return Adapter(
        session,
        service_type=service_type,
        region_name=cloud.get_region_name(service_type) or None,
        interface=cloud.get_interface(service_type),
        endpoint_override=cloud.get_endpoint(service_type),
    )


def _account(setting: str) -> tuple[CloudRegion, Session]:
    advice = "Set OS_CLOUD, or OS_AUTH_URL, OS_USERNAME, OS_PASSWORD and the rest, for Baryon's own account"
    try:
        cloud = Clouds().get_one(api_timeout=ANSWER_SECONDS)
        session: Session = cloud.get_session()
    except (ClientException, SDKException) as error:
        raise SettingsError(f"{setting}: {str(error).rstrip('.')}. {advice}") from None
    if not isinstance(session.auth, BaseIdentityPlugin):
        raise SettingsError(f"{setting}: the OS_* settings name no Keystone. {advice}")
    return cloud, session
