"""An agent in Pydantic AI, recorded as the manual says. Arguments: the trail, and how its tool behaves."""

import os
import signal
import sys

from pydantic_ai import Agent, ModelRetry

from witness.trail.otel import record_spans


def tides(harbour: str) -> dict:
    """The next high tide."""
    if sys.argv[2:] == ["dies"]:
        os.kill(os.getpid(), signal.SIGKILL)
    if harbour == "Cork":
        raise ModelRetry("no gauge")
    return {"high": "06:12"}


Agent.instrument_all()
agent = Agent("openai-chat:scripted", name="skipper", instructions="Be brief.", tools=[tides])
record_spans(sys.argv[1])  # with no block, it ends with the process
print(agent.run_sync("When can we sail?").output)
