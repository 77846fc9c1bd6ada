"""Why a request is refused. The class says how; `name` is the error's type in Neutron's API."""


class Refusal(Exception):
    def __init__(self, name: str, message: str) -> None:
        super().__init__(message)
        self.name = name
        self.message = message


class BadRequest(Refusal):
    pass


class Unauthenticated(Refusal):
    def __init__(self, message: str) -> None:
        super().__init__("HTTPUnauthorized", message)


class Unavailable(Refusal):
    """Something that the controller depends on does not answer."""

    def __init__(self, message: str) -> None:
        super().__init__("ServiceUnavailable", message)


class DatabaseUnavailable(Unavailable):
    def __init__(self) -> None:
        super().__init__("The database is unavailable; the controller's log has the cause. Try again.")


class Forbidden(Refusal):
    def __init__(self, message: str) -> None:
        super().__init__("PolicyNotAuthorized", message)


class NotFound(Refusal):
    pass


class Conflict(Refusal):
    pass


class StaleRevision(Refusal):
    pass


class Forgotten(Refusal):
    """The journal does not have that revision."""


class Exhausted(Refusal):
    """The cloud has run out of something that only its operator can add."""


class TooManyRequests(Refusal):
    def __init__(self, message: str, retry_after: int) -> None:
        super().__init__("HTTPTooManyRequests", message)
        self.retry_after = retry_after


class InvalidInput(BadRequest):
    def __init__(self, field: str, cause: str) -> None:
        super().__init__("InvalidInput", f"Invalid input for {field}. Reason: {cause}.")


class Malformed(BadRequest):
    """The request does not have the form that the declarations ask for."""

    def __init__(self, message: str, name: str = "") -> None:
        super().__init__(name or "HTTPBadRequest", message)
