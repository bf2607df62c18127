"""A FastMCP server with instructions, a resource, a prompt, and tools that ask in the way of each era.

With a port as its argument it serves HTTP, and otherwise stdio.
"""

import sys

from fastmcp import Context, FastMCP
from mcp import types

server = FastMCP("notes", instructions="Read a note before you delete it.")
FORM = {"type": "object", "properties": {"value": {"type": "string"}}}


@server.resource("note://{name}")
def note(name: str) -> str:
    return f"The note {name}."


@server.prompt
def summarize(name: str) -> str:
    return f"Summarize the note {name}."


@server.tool
async def ask_during_the_call(context: Context) -> str:
    roots = await context.session.list_roots()
    answer = await context.elicit("Whose note?", response_type=str)
    return f"{answer.data} in {roots.roots[0].uri}" if answer.action == "accept" else answer.action


@server.tool
def ask_in_rounds(context: Context) -> str | types.InputRequiredResult:
    if not context.input_responses:
        question = types.ElicitRequestFormParams(message="Whose note?", requested_schema=FORM)
        requests = {"who": types.ElicitRequest(params=question), "where": types.ListRootsRequest()}
        return types.InputRequiredResult(input_requests=requests, request_state="asked")
    assert context.request_state == "asked"
    answer, roots = context.input_responses["who"], context.input_responses["where"]
    return f"{answer.content['value']} in {roots.roots[0].uri}" if answer.action == "accept" else answer.action


if sys.argv[1:]:
    server.run("http", host="127.0.0.1", port=int(sys.argv[1]), show_banner=False)
else:
    server.run(show_banner=False)
