"""A chat model: getting a whole reply from it, or finding out why there is none."""

import re
import time
from functools import cache
from typing import Any

from rclib.lab.replies import CutOff, Refused, without_thoughts
from rclib.lab.systems.generative import server
from rclib.lab.systems.generative.server import Completion, Failure
from rclib.lab.systems.pretrained.hub import NoModel
from rclib.util import machine
from rclib.util.errors import RclibError

FIRST_ROOM = 512  # tokens for a reply, until the model proves to need more
MAX_TOKENS = 32_768
PAUSES = (1, 2, 4, 8)  # seconds before each further try, unless the server says how long
LONGEST_PAUSE = 600
BAD_REQUEST = (400, 403, 413, 422, 451)  # statuses that may be about one question alone
TOO_LONG = re.compile(r"context.?(length|window|size)|too (long|large|many tokens)", re.I)
GREETING = [{"role": "user", "content": "Reply with OK."}]

Messages = list[dict[str, str]]  # each has a role and a content


class ChatModel:
    """A function from messages to the model's answer, without its thoughts.

    It raises `CutOff` or `Refused` for one question, and `RclibError` if the run cannot go on.
    """

    def __init__(self, base_url: str, name: str, max_tokens: int) -> None:
        self.base_url = base_url
        self.name = name
        self.max_tokens = max_tokens
        # What is learned of the server
        self.room = min(FIRST_ROOM, max_tokens)
        self.limit_name = "max_tokens"  # `transformers serve` ignores the newer name
        self.takes_temperature = True
        self.has_responded = False

    def __call__(self, messages: Messages) -> str:
        room = self.room
        completion = self._complete(messages, room)
        while room < self.max_tokens and _needs_more_room(completion):
            room = min(4 * room, self.max_tokens)
            completion = self._complete(messages, room)
        if completion.is_cut_off:
            raise CutOff(f"The reply had not ended after {room:,} tokens.")
        self.room = room
        return without_thoughts(completion.text)

    def _complete(self, messages: Messages, room: int, has_greeted: bool = False) -> Completion:
        """A completion. A failure is a refusal if it is about this question alone."""
        try:
            return self._negotiate(messages, room)
        except Failure as failure:
            is_explained = server.FILTERED.search(failure.reason) or TOO_LONG.search(failure.reason)
            is_from_gateway = is_explained and failure.status > 500
            if failure.status not in (*BAD_REQUEST, 500) and not is_from_gateway:
                raise _stopping(failure) from None
            if has_greeted or (is_explained and failure.status in BAD_REQUEST):
                raise Refused(failure.reason) from None
            if not self._answers_a_greeting():
                raise _stopping(failure) from None
        return self._complete(messages, room, has_greeted=True)  # it may only just have recovered

    def _answers_a_greeting(self) -> bool:
        try:
            self._negotiate(GREETING, room=16)
        except (Failure, Refused):
            return False
        return True

    def _negotiate(self, messages: Messages, room: int) -> Completion:
        """Send a request, and change each option that the server objects to."""
        options = {self.limit_name: room}
        if self.takes_temperature:
            options["temperature"] = 0
        while True:
            request = {"model": self.name, "messages": messages, "stream": False, **options}
            try:
                completion = self._send(request, timeout=300 + room)
                break
            except Failure as failure:
                changed = _changed_options(options, failure)
                if changed == options:
                    raise
                options = changed

        if "max_completion_tokens" in options:
            self.limit_name = "max_completion_tokens"
        if self.takes_temperature and "temperature" not in options:
            self.takes_temperature = False
            print(f"{self.name} takes no temperature, so replies may vary.", file=machine.notices())
        return completion

    def _send(self, request: dict[str, Any], timeout: float) -> Completion:
        """Send a request, and again after each failure that may pass."""
        pauses = list(PAUSES)
        while True:
            try:
                completion = server.complete(self.base_url, request, timeout)
            except Failure as failure:
                pause = self._pause_after(failure, pauses)
                if pause >= 10:
                    print(f"Waiting {pause:.0f} s, as the server asks.", file=machine.notices())
                time.sleep(pause)
            else:
                self.has_responded = True
                return completion

    def _pause_after(self, failure: Failure, pauses: list[int]) -> float:
        """The seconds to wait before the next try. Raises the failure if there is to be none."""
        if failure.status != server.NO_RESPONSE:
            self.has_responded = True
        if not self.has_responded and len(pauses) < len(PAUSES):
            raise NoModel(f"Nothing answers at `base_url`: {failure}.")
        if not failure.may_pass or not pauses:
            raise failure
        usual = pauses.pop(0)
        if failure.retry_after is None:
            return usual
        if failure.retry_after > LONGEST_PAUSE:
            raise failure
        return failure.retry_after


@cache
def open_chat(base_url: str, name: str, max_tokens: int = MAX_TOKENS) -> ChatModel:
    """The model of that name at an OpenAI-compatible address. A reply may take `max_tokens`."""
    if not str(base_url).lower().startswith(("http://", "https://")):
        raise RclibError("`base_url` should be an address such as http://127.0.0.1:8000/v1.")
    if not isinstance(max_tokens, int) or max_tokens < 1:
        raise RclibError("`max_tokens` should be a whole number, 1 or more.")
    return ChatModel(base_url, str(name), max_tokens)


def _needs_more_room(completion: Completion) -> bool:
    """Whether a reply was cut off, other than one that goes round in circles."""
    if not completion.is_cut_off:
        return False
    try:
        said = without_thoughts(completion.text)
    except CutOff:
        return True
    return len(said) < 100 or said.count(said[-100:]) < 3


def _changed_options(options: dict[str, int], failure: Failure) -> dict[str, int]:
    """The options to try next. They are the same if the failure blames none of them."""
    options = dict(options)
    if failure.status not in BAD_REQUEST:
        return options
    reason = failure.reason.lower()
    is_too_long = TOO_LONG.search(reason)
    if "temperature" in options and "temperature" in reason:
        del options["temperature"]
    elif "max_tokens" in options and "max_tokens" in reason and not is_too_long:
        options["max_completion_tokens"] = options.pop("max_tokens")
    elif is_too_long or "tokens" in reason:  # with no limit, the server gives the room that it has
        options.pop("max_tokens", None)
        options.pop("max_completion_tokens", None)
    return options


def _stopping(failure: Failure) -> RclibError:
    """The error that ends the run. It says to try again only if that can help."""
    if failure.may_pass and failure.retry_after:
        advice = f"It asks you to try again in {failure.retry_after:,.0f} seconds."
    elif failure.may_pass and server.QUOTA.search(failure.reason):
        advice = "Check the account's quota and credit."
    elif failure.may_pass:
        advice = "That may pass: try again later."
    elif failure.status in (402, 429):
        advice = "Check the account's credit."
    elif failure.status in (401, 403):
        advice = "Check OPENAI_API_KEY."
    else:
        advice = "Check `base_url` and `chat_model`."
    return RclibError(f"The chat server failed, with {str(failure).rstrip('.')}. {advice}")
