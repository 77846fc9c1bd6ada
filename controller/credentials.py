"""Baryon's own account in the cloud, from the `OS_*` variables or the cloud that `OS_CLOUD` names."""

from keystoneauth1.exceptions import ClientException
from keystoneauth1.identity import BaseIdentityPlugin
from keystoneauth1.session import Session
from openstack.config import OpenStackConfig
from openstack.exceptions import SDKException

from controller.settings import SettingsError

ANSWER_SECONDS = 5.0


def service_session() -> Session:
    """A session that signs in at first use, and again whenever its token runs out."""
    advice = "Set OS_CLOUD, or OS_AUTH_URL, OS_USERNAME, OS_PASSWORD and the rest, for Baryon's own account"
    try:
        session: Session = OpenStackConfig().get_one(api_timeout=ANSWER_SECONDS).get_session()
    except (ClientException, SDKException) as error:
        raise SettingsError(f"auth: {str(error).rstrip('.')}. {advice}") from None
    if not isinstance(session.auth, BaseIdentityPlugin):
        raise SettingsError(f"auth: the OS_* settings name no Keystone. {advice}")
    return session
