"""Baryon's own tokens, for a cloud without Keystone. All functions block."""

import hashlib
import secrets
import time
import uuid

from controller.model.errors import NotFound, Unauthenticated
from controller.model.resource import timestamp
from controller.model.token import Token
from controller.services.caller import Caller
from controller.store.store import Store


def issue(store: Store, project: str, role: str, description: str, days: float | None) -> tuple[Token, str]:
    """The new token, and its secret, which cannot be had again."""
    secret = f"baryon_{secrets.token_urlsafe(32)}"
    token = Token(
        id=str(uuid.uuid4()),
        digest=_digest(secret),
        project_id=project,
        role=role,
        description=description,
        created_at=timestamp(),
        expires_at=None if days is None else timestamp(time.time() + days * 86400),
    )
    with store.writing() as tx:
        tx.replace({(Token, token.id): token})
    return token, secret


def issued(store: Store) -> list[Token]:
    with store.reading() as tx:
        return sorted(tx.find(Token), key=lambda token: token.created_at)


def revoke(store: Store, id_: str) -> Token:
    with store.writing() as tx:
        if (token := tx.get(Token, id_.strip().lower())) is None:
            # What was given may be the secret, so it is not repeated.
            raise NotFound("TokenNotFound", "No token has that id. See the ids with: baryon token list")
        tx.delete(Token, [token.id])
        return token


def holder(store: Store, secret: str) -> Caller:
    with store.reading() as tx:
        for token in tx.find(Token, digest=_digest(secret)):
            if token.expires_at is None or timestamp() < token.expires_at:
                return Caller(token.project_id, frozenset({token.role}), "", token.id, token.description)
    raise Unauthenticated("The token is unknown, revoked or expired. Ask the operator for a new one.")


def _digest(secret: str) -> str:
    # The secret is 256 random bits, so neither a salt nor a slow hash would add anything.
    return hashlib.sha256(secret.encode()).hexdigest()
