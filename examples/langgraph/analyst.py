"""A LangGraph agent, a model and a tool in a loop, served as the agent `analyst`.

The graph has no checkpointer. Each turn starts from the session's history in Threadle, so a poke, a
fork, a question and a turn that moved to another worker all see the right conversation.
"""

import os
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, ToolMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from threadle import AsyncTurn, Reply, Worker


@tool
def multiply(a: int, b: int) -> int:
    """Multiplies two whole numbers."""
    return a * b


model = ChatOpenAI(model=os.environ["MODEL"], temperature=0, max_completion_tokens=256)
model_with_tools = model.bind_tools([multiply])


async def think(state: MessagesState) -> MessagesState:
    system = ("system", "Answer briefly. Use the tool for any multiplication.")
    return {"messages": [await model_with_tools.ainvoke([system, *state["messages"]])]}


builder = StateGraph(MessagesState)
builder.add_node("think", think)
builder.add_node("tools", ToolNode([multiply]))
builder.add_edge(START, "think")
builder.add_conditional_edges("think", tools_condition)
builder.add_edge("tools", "think")
graph = builder.compile()


async def converse(turn: AsyncTurn) -> list[AnyMessage]:
    """Runs the graph, streaming its text, and returns the messages that it added."""
    kinds = {"user": HumanMessage, "assistant": AIMessage}
    history = await turn.history()
    before: list[Any] = [kinds[each.role](each.content) for each in history if each.role in kinds]
    state: MessagesState = {"messages": [*before, HumanMessage(turn.prompt)]}
    async for part in graph.astream(
        state, {"recursion_limit": 20}, stream_mode=["messages", "values"], version="v2"
    ):
        if part["type"] == "values":
            state = part["data"]
        elif part["type"] == "messages":
            message, _ = part["data"]
            if isinstance(message, ToolMessage):
                turn.progress(f"called {message.name}")
            else:
                turn.stream(message.text)
    return state["messages"][len(before) + 1 :]


async def take_turn(turn: AsyncTurn) -> Reply:
    added = await converse(turn)
    calls = sum(isinstance(message, ToolMessage) for message in added)
    return Reply({"$status": "answered", "tool_calls": calls}, added[-1].text)


async def answer(turn: AsyncTurn) -> str:
    return (await converse(turn))[-1].text


# Its one tool changes nothing, so the agent is fit to answer questions itself.
Worker("analyst", take_turn, on_question=answer, concurrency=8).run()
