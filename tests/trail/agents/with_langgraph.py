"""A graph in LangGraph, recorded as the manual says. Its argument is the trail."""

import sys

from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from opentelemetry.instrumentation.genai.langchain import LangChainInstrumentor

from witness.trail.otel import record_spans


def tides(harbour: str) -> dict:
    """The next high tide."""
    if harbour == "Cork":
        raise LookupError("no gauge")
    return {"high": "06:12"}


model = ChatOpenAI(model="scripted").bind_tools([tides])
graph = StateGraph(MessagesState)
graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
graph.add_node("tools", ToolNode([tides], handle_tool_errors=True))
graph.add_edge(START, "model")
graph.add_conditional_edges("model", tools_condition)
graph.add_edge("tools", "model")

LangChainInstrumentor().instrument()
with record_spans(sys.argv[1]):
    state = graph.compile(name="skipper").invoke({"messages": [("user", "When can we sail?")]})
print(state["messages"][-1].content)
