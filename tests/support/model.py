"""A scripted model behind OpenAI's chat completions API, and an environment in which frameworks upload nothing."""

import json
import os

from witness.system.http import Response

NO_UPLOADS = {
    "DO_NOT_TRACK": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    "PYDANTIC_AI_NO_BANNER": "1",
    "LANGSMITH_TRACING": "false",
    "LANGSMITH_TRACING_V2": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "LOGFIRE_SEND_TO_LOGFIRE": "false",
    "OTEL_TRACES_EXPORTER": "none",
    "OTEL_METRICS_EXPORTER": "none",
    "OTEL_LOGS_EXPORTER": "none",
}
ANSWER = "Sail from Brest at 06:12."


def quiet_environment(url):
    """Built from nothing, so that no key, proxy or endpoint of the developer's reaches a framework."""
    kept = ("PATH", "PYTHONPATH", "HOME", "WITNESS_TRAIL_KEYS")
    inherited = {name: value for name, value in os.environ.items() if name.startswith(kept)}
    return inherited | NO_UPLOADS | {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "scripted"}


async def scripted(request):
    """It asks for the tides of two harbours at once, and answers when it has them."""
    messages = json.loads(request.body)["messages"]
    if messages[-1]["role"] == "tool":
        message, reason = {"content": ANSWER}, "stop"
    else:
        calls = [
            {
                "id": f"call-{harbour}",
                "type": "function",
                "function": {"name": "tides", "arguments": json.dumps({"harbour": harbour})},
            }
            for harbour in ("Brest", "Cork")
        ]
        message, reason = {"content": None, "tool_calls": calls}, "tool_calls"
    completion = {
        "id": f"completion-{len(messages)}",
        "object": "chat.completion",
        "created": 1_800_000_000,
        "model": "scripted-1",
        "choices": [{"index": 0, "message": {"role": "assistant", **message}, "finish_reason": reason}],
        "usage": {"prompt_tokens": 12, "completion_tokens": 7, "total_tokens": 19},
    }
    return Response(200, json.dumps(completion).encode(), {"content-type": "application/json"})
