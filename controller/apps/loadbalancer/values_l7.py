"""The types of the fields of L7 policies and rules."""

import re
import warnings
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from controller.apps.loadbalancer.values import among, shaped
from controller.model.values import BLANK_IS_NULL, Integer, Text, null_is

LAST = 2**31 - 1
_MOST_REPEATS = 255
# Escapes and classes are matched whole, so that what is inside them is not taken for syntax.
_TOKEN = re.compile(
    r"(?P<refused>\\[1-9uUN]|\(\?(?:P=|[(#>]|[a-zA-Z]*[aLux][a-zA-Z-]*[:)]))"
    r"|\\.|\[\^?\]?(?:\\.|\[:\^?\w+:\]|[^\]])*\]|\(\?"
    r"|(?:(?P<repeat>[*+?])|\{(?=[0-9,])(?P<least>[0-9]*)(?P<rest>,[0-9]*)?\})(?P<mode>[?+]?)"
)


def lazy_regex(text: str) -> str:
    """The same search for PCRE, with every repeat lazy: only then does each character count as a step.

    As in Octavia it must be Python's syntax. Raises ValueError.
    """
    try:
        with warnings.catch_warnings(action="ignore"):  # of POSIX classes
            re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"it is no regular expression: {error}") from None
    return _TOKEN.sub(_lazy, text)


def _lazy(token: re.Match[str]) -> str:
    if token["refused"] or token["mode"] == "+":
        raise ValueError(
            f"{token[0]} is not supported: use no back-reference, atomic group, possessive repeat, comment, "
            "\\u, or flag a, u or x"
        )
    if token["mode"] is None:
        return token[0]
    if (least := int(token["least"] or 0)) > _MOST_REPEATS:
        raise ValueError(f"{token[0]} asks for more than {_MOST_REPEATS} repeats")
    return (token["repeat"] or f"{{{least}{token['rest'] or ''}}}") + "?"


def _one_line(text: str) -> str:
    text = text.rstrip("\r\n")
    if not text.strip('"') or not text.isprintable():
        raise ValueError("it must not be empty, or have a control character")
    return text


def _number(value: object) -> object:
    return int(value) if isinstance(value, str) and re.fullmatch("[0-9]{3}", value) else value


_Action = Literal["REJECT", "REDIRECT_TO_URL", "REDIRECT_PREFIX", "REDIRECT_TO_POOL"]
_RuleType = Literal[
    "PATH",
    "HOST_NAME",
    "FILE_TYPE",
    "HEADER",
    "COOKIE",
    "SSL_CONN_HAS_CERT",
    "SSL_VERIFY_RESULT",
    "SSL_DN_FIELD",
]
_Comparison = Literal["EQUAL_TO", "STARTS_WITH", "ENDS_WITH", "CONTAINS", "REGEX"]
_Url = Annotated[
    Text,
    shaped(
        r"(?i:https?)://(?![/?#])[!-~]+", "an http:// or https:// URL, with blanks and the like %-encoded"
    ),
]
_Key = Annotated[Text, shaped(r"[A-Za-z0-9!#$%&*+.^_`|~-]+", "the name of a header, cookie or field")]

Action = Annotated[_Action, among(_Action)]
RuleType = Annotated[_RuleType, among(_RuleType)]
Comparison = Annotated[_Comparison, among(_Comparison)]
Position = Annotated[Integer, Field(ge=1, le=LAST), null_is(LAST)]
RedirectCode = Annotated[Literal[301, 302, 303, 307, 308], BeforeValidator(_number)]
Url = Annotated[_Url | None, BLANK_IS_NULL]
Key = Annotated[_Key | None, BLANK_IS_NULL]
Value = Annotated[Text, AfterValidator(_one_line)]
