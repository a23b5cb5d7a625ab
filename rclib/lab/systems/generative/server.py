"""One request to an OpenAI-compatible server, and what its response means.

This uses plain HTTP, as OpenAI's client takes an error inside a 200 for a reply, and ignores a
Retry-After of over a minute.
"""

import json
import os
import re
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import Any, NamedTuple

import requests

from rclib.lab.replies import Refused
from rclib.util.errors import RclibError

NO_RESPONSE = 0  # in place of a status
RATE_LIMIT = re.compile(r"rate.?limit|too many requests|overloaded|busy|unavailable", re.I)
NO_CREDIT = re.compile(r"insufficient.(quota|balance|credit)", re.I)
QUOTA = re.compile(r"quota|billing", re.I)  # which may be a minute's, or the account's
FILTERED = re.compile(r"content.?(filter|policy|management)|moderation|flagged|prohibited", re.I)

# Values of finish_reason
CUT_OFF = ("length", "max_tokens", "model_length")
BLOCKED = re.compile(r"content.?filter|safety|sensitive|refusal|recitation|prohibited|blocklist")
BROKEN = ("error", "abort", "insufficient_system_resource")


class Completion(NamedTuple):
    text: str  # without the thoughts that the server has set apart
    is_cut_off: bool


class Failure(Exception):
    """A request that got no completion."""

    def __init__(self, status: int, reason: str, retry_after: float | None = None) -> None:
        self.status = status
        self.reason = _without_key(reason)
        self.retry_after = retry_after  # seconds

    def __str__(self) -> str:
        if self.status == NO_RESPONSE:
            return self.reason
        return f"status {self.status}: {self.reason}"

    @property
    def may_pass(self) -> bool:
        """Whether the same request could succeed later."""
        if NO_CREDIT.search(self.reason) or self.status == 501:
            return False
        return self.status in (NO_RESPONSE, 408, 409, 425, 429) or self.status >= 500


def complete(base_url: str, request: dict[str, Any], timeout: float) -> Completion:
    """Send a request once. Raises `Failure`, or `Refused` if the reply itself was withheld."""
    url = f"{base_url.rstrip('/')}/chat/completions"
    try:
        response = requests.post(url, json=request, auth=_add_key, timeout=(10, timeout))
    except requests.exceptions.SSLError as error:
        raise RclibError(f"The connection to `base_url` is not secure: {error}") from None
    except ValueError as error:
        raise RclibError(_without_key(f"`base_url` or OPENAI_API_KEY is wrong: {error}")) from None
    except requests.RequestException as error:
        raise Failure(NO_RESPONSE, f"no response ({type(error).__name__})") from None

    try:
        body = json.loads(response.content)
    except ValueError:
        body = response.text
    retry_after = _retry_after(response.headers)
    if response.status_code == 429 and "request too large" in _reason(body).lower():
        raise Failure(413, _reason(body))  # it alone is over a minute's tokens, so no wait helps
    if not response.ok:
        raise Failure(response.status_code, _reason(body) or response.reason, retry_after)

    # A gateway has often sent its 200 before the model fails.
    match body:
        case {"choices": [{"error": error}, *_]} | {"error": error} if error:
            raise Failure(_status_of(error), _reason(error), retry_after)
        case {"object": "error"}:
            raise Failure(_status_of(body), _reason(body), retry_after)
        case {"choices": [dict() as choice, *_]}:
            return _completion(choice)
        case dict() if FILTERED.search(str(body)):  # such as Gemini's promptFeedback
            raise Failure(400, _reason(body))
    raise Failure(502, f"the response is no chat completion: {_reason(body)}", retry_after)


def _completion(choice: dict[str, Any]) -> Completion:
    message = choice.get("message") or {}
    finish = str(choice.get("finish_reason")).lower()
    if BLOCKED.search(finish) or message.get("refusal"):
        raise Refused(_without_key(message.get("refusal") or f"The reply was withheld: {finish}."))
    if finish in BROKEN or not (message or finish in CUT_OFF):
        raise Failure(502, f"the reply broke off (finish_reason: {finish})")

    content = message.get("content") or ""
    if isinstance(content, list):
        content = "".join(map(_text_of, content))
    return Completion(str(content), finish in CUT_OFF)


def _text_of(part: Any) -> str:
    """One part of a content that is a list. A thought has no text."""
    match part:
        case {"type": "refusal"}:
            raise Refused(_without_key(str(part.get("refusal"))))
        case {"thought": True}:
            return ""
        case str(text) | {"type": "text" | "output_text", "text": str(text)}:
            return text
    return ""


def _status_of(error: Any) -> int:
    """The HTTP status that an error inside a 200 stands for."""
    if isinstance(error, dict):
        for name in ("code", "status", "status_code"):
            if re.fullmatch(r"[45]\d\d", str(error.get(name))):
                return int(error[name])
    if RATE_LIMIT.search(str(error)):
        return 429
    if FILTERED.search(str(error)) or "invalid" in str(error).lower():
        return 400
    return 500


def _reason(error: Any) -> str:
    """The server's own words, with its code for them and the parameter that it blames."""
    match error:
        case [only]:
            return _reason(only)
        case {"message": str(message)}:
            code = error.get("code") or error.get("type")
            details = [detail for detail in (code, error.get("param")) if isinstance(detail, str)]
            return f"{message} ({', '.join(details)})" if details else message
        case {"error": inner} | {"detail": inner}:
            return _reason(inner)
    return str(error)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    """How many seconds the server asks us to wait. It may give a number or a date."""
    for name, unit in (("Retry-After-Ms", 0.001), ("Retry-After", 1)):
        if re.fullmatch(r"\d+(\.\d*)?", headers.get(name, "").strip()):
            return float(headers[name]) * unit
    date = parsedate_tz(headers.get("Retry-After", ""))
    if date is None:
        return None
    return max(mktime_tz(date) - time.time(), 0)


def _key() -> str:
    return os.environ.get("OPENAI_API_KEY", "").strip()


def _add_key(request: requests.PreparedRequest) -> requests.PreparedRequest:
    request.headers["Authorization"] = f"Bearer {_key() or 'none'}"
    return request


def _without_key(text: str) -> str:
    """A server's words on one line. Some servers repeat the key, whole or in part."""
    if len(_key()) > 4:  # a shorter one, such as "x", is a dummy, and a part of many words
        text = text.replace(_key(), "[key]")
    text = re.sub(r"(?<=Bearer )\S+|\bsk-[\w*.-]+", "[key]", text)
    return " ".join(text.split())[:500]
