"""What the tests' chat server sends."""

KEY = "not-a-real-key"


def reply(content, finish="stop", **more):
    message = {"role": "assistant", "content": content, **more}
    return 200, {"choices": [{"index": 0, "finish_reason": finish, "message": message}]}


def error(status, message, **more):
    return status, {"error": {"message": message, **more}}


def prompt_of(request):
    return request["messages"][0]["content"]
