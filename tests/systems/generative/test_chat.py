import time
from email.utils import formatdate

import pytest

from rclib import RclibError
from rclib.lab.replies import CutOff, Refused
from rclib.lab.systems.generative.chat import open_chat
from rclib.lab.systems.pretrained.hub import NoModel
from tests.systems.generative.responses import KEY, error, prompt_of, reply

RIGHT = reply("@entity2")


def ask(server, text="Who won?", **options):
    return open_chat(server.url, "mock", **options)([{"role": "user", "content": text}])


def in_turn(*responses):
    waiting = list(responses)
    return lambda request: waiting.pop(0)


@pytest.mark.parametrize(
    "response",
    [
        reply("<think>@entity1 lost.</think>\n@entity2"),
        reply("@entity1 lost.\n</think>\n\n@entity2"),
        reply("@entity2", reasoning_content="@entity1 lost."),
        reply([{"type": "thinking", "thinking": "@entity1"}, {"type": "text", "text": "@entity2"}]),
        reply([{"type": "reasoning", "text": "@entity1"}, "@entity", "2"]),
        reply([{"type": "text", "text": "@entity1", "thought": True}, "@entity2"]),
        (200, RIGHT[1] | {"error": None}),
    ],
)
def test_only_the_answer_is_returned(server, response):
    server.respond = in_turn(response)
    assert ask(server) == "@entity2"


def test_a_thought_alone_is_no_answer(server):
    server.respond = in_turn(reply(None, reasoning_content="@entity2"), reply("<think>@entity2"))
    assert ask(server) == ""
    with pytest.raises(CutOff):
        ask(server)


@pytest.mark.parametrize("so_far", [None, "<think>" + "hmm " * 200, "It may be @entity1, but"])
def test_a_reply_gets_the_room_that_it_needs_up_to_the_limit(server, so_far):
    def thinking(request):
        return RIGHT if request["max_tokens"] >= 5000 else reply(so_far, "length")

    server.respond = thinking
    assert ask(server) == ask(server) == "@entity2"
    assert [request["max_tokens"] for request in server.requests] == [512, 2048, 8192, 8192]
    with pytest.raises(CutOff, match="1,000 tokens"):
        ask(server, max_tokens=1000)


def test_a_reply_that_repeats_itself_gets_no_more_room(server):
    server.respond = in_turn(reply("@entity2, " * 100, "length"))
    with pytest.raises(CutOff):
        ask(server)


def test_a_server_that_refuses_max_tokens_and_a_temperature(server, capsys):
    def reasoning_model(request):
        if "max_tokens" in request:
            return error(400, "Unsupported parameter.", param="max_tokens")
        if "temperature" in request:
            return error(400, "'temperature' does not support 0 with this model.")
        return RIGHT if request["max_completion_tokens"] > 1000 else reply("", "length")

    server.respond = reasoning_model
    assert ask(server) == "@entity2"
    assert "takes no temperature" in capsys.readouterr().err
    server.requests.clear()
    assert ask(server) == "@entity2"
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    "reason",
    [
        "This model's maximum context length is 600 tokens. However, you requested 900 tokens.",
        "max_tokens is too large: 512.",
        "`inputs` tokens + `max_new_tokens` must be <= 600.",
        "max_tokens must be at most 256.",
    ],
)
def test_a_server_with_less_room_sets_its_own_limit(server, reason):
    def small(request):
        has_limit = "max_tokens" in request or "max_completion_tokens" in request
        return error(400, reason) if has_limit else RIGHT

    server.respond = small
    assert ask(server) == "@entity2"
    assert server.requests[-1]["temperature"] == 0


@pytest.mark.parametrize(
    "failure",
    [
        error(429, "Slow down."),
        error(503, "Loading."),
        error(500, "The model took too long."),
        (502, "<html>Bad gateway</html>"),
        error(200, "The provider is busy.", code=429),
        (200, {"error": "The upstream timed out."}),
        (200, {"object": "error", "message": "Out of memory.", "code": 500}),
        (200, {"choices": [{"error": {"code": 502}, "message": {"content": "@entity1"}}]}),
        reply("@entity1", "error"),
        (200, {"choices": []}),
        (200, '{"choices": [{"mess'),
        None,
    ],
)
def test_a_passing_failure_is_tried_again_and_is_never_an_answer(server, failure):
    server.respond = in_turn(RIGHT, failure, failure, RIGHT)
    assert ask(server) == ask(server) == "@entity2"
    assert server.pauses == [1, 2]

    server.respond = lambda request: failure
    with pytest.raises(RclibError, match="try again later") as stop:
        ask(server)
    assert type(stop.value) is RclibError


def test_a_server_that_recovers_just_after_the_last_try_has_refused_nothing(server):
    server.respond = in_turn(*[error(500, "Oops.")] * 5, reply("OK"), RIGHT)
    assert ask(server) == "@entity2"


def test_it_waits_as_long_as_the_server_asks(server):
    busy = error(429, "Slow down.")
    server.respond = in_turn(
        (*busy, {"Retry-After": "300"}),
        (*busy, {"Retry-After": formatdate(time.time() + 200, usegmt=True)}),
        (*busy, {"retry-after-ms": "20"}),
        (*busy, {"Retry-After": "soon"}),
        RIGHT,
        (*busy, {"Retry-After": "7200"}),
    )
    assert ask(server) == "@entity2"
    assert server.pauses == [300, pytest.approx(200, abs=60), 0.02, 8]
    with pytest.raises(RclibError, match=r"Slow down.*try again in 7,200 seconds"):
        ask(server)


@pytest.mark.parametrize(
    ("refusal", "reason"),
    [
        (error(400, "The prompt was filtered.", code="content_filter"), "was filtered"),
        (error(403, "Your input was flagged."), "flagged"),
        (error(429, "Request too large for this tier."), "this tier"),
        (error(400, "Too much.", code="context_length_exceeded"), "Too much"),
        (error(200, "No.", code="content_policy_violation"), "content_policy"),
        ((413, "<html>Request Entity Too Large</html>"), "Too Large"),
        ((422, {"detail": "It mentions the temperature in Osk."}), "Osk"),
        (error(500, "The tokenizer crashed."), "crashed"),
        (reply("@entity1", "content_filter"), "withheld"),
        (reply("", "content_filter: PROHIBITED_CONTENT"), "withheld"),
        (reply("", "sensitive"), "withheld"),
        ((200, {"choices": [], "blockReason": "PROHIBITED_CONTENT"}), "PROHIBITED"),
        (error(502, "It was flagged by the content filter."), "flagged"),
        (error(502, "The maximum context length is exceeded."), "context length"),
        (reply(None, refusal="I cannot help with that."), "cannot help"),
    ],
)
def test_one_question_is_refused_and_the_next_is_asked_as_usual(server, refusal, reason):
    server.respond = lambda request: refusal if prompt_of(request) == "bad" else RIGHT
    with pytest.raises(Refused, match=reason):
        ask(server, "bad")
    assert ask(server) == "@entity2"
    assert server.requests[-1]["max_tokens"] == 512
    assert server.requests[-1]["temperature"] == 0


@pytest.mark.parametrize(
    ("failure", "message"),
    [
        (error(401, f"Wrong key: {KEY}, or sk-ab***cd."), r"Wrong key: \[key\], or \[key\].*_KEY"),
        (error(403, "Not in your region."), "Not in your region"),
        (error(404, "There is no model mock."), "no model mock.*`chat_model`"),
        ((400, {"detail": "This server has another model."}), "another model"),
        (error(429, "Pay first.", code="insufficient_quota"), "Pay first.*credit"),
        (error(200, "Unknown user.", code=401), "Unknown user"),
    ],
)
def test_a_lasting_failure_stops_at_once_with_the_servers_reason(server, failure, message):
    server.respond = lambda request: failure
    with pytest.raises(RclibError, match=message) as stop:
        ask(server)
    assert type(stop.value) is RclibError
    assert "again" not in str(stop.value)
    assert server.pauses == []


def test_no_server_and_wrong_settings(server, monkeypatch):
    server.respond = lambda request: None
    with pytest.raises(NoModel, match="Nothing answers"):
        ask(server)
    with pytest.raises(RclibError, match="`base_url` should be"):
        open_chat(server.url.removeprefix("http://"), "mock")
    with pytest.raises(RclibError, match="`max_tokens` should be"):
        ask(server, max_tokens=0)
    monkeypatch.setenv("OPENAI_API_KEY", "first-half\nsecond-half")
    with pytest.raises(RclibError, match="OPENAI_API_KEY") as stop:
        ask(server)
    assert "half" not in str(stop.value)


def test_a_quota_that_does_not_pass_is_not_met_with_try_again(server):
    server.respond = lambda request: error(429, "You exceeded your current quota.")
    with pytest.raises(RclibError, match="quota and credit") as stop:
        ask(server)
    assert "try again" not in str(stop.value)
