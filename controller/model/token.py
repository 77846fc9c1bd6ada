"""A token of `--auth token`. Only a digest of its secret is kept."""

from controller.model.declaration import attribute, declare
from controller.model.record import Record


@declare("token", unique=(("digest",),))
class Token(Record):
    digest: str = attribute(secret=True)
    project_id: str
    role: str
    description: str
    created_at: str
    expires_at: str | None
