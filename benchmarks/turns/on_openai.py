import asyncio
import json

from cases import INSTRUCTIONS, add, report
from openai import AsyncOpenAI

NUMBERS = {"type": "object", "properties": {"a": {"type": "integer"}, "b": {"type": "integer"}}, "required": ["a", "b"]}
TOOLS = [{"type": "function", "function": {"name": "add", "description": add.__doc__, "parameters": NUMBERS}}]

client = AsyncOpenAI()


async def turn(case: str) -> str:
    messages = [{"role": "system", "content": INSTRUCTIONS}, {"role": "user", "content": case}]
    options = {"model": "scripted", "stream": True, **({"tools": TOOLS} if case == "tool" else {})}
    text = []
    while True:
        parts = []
        async for chunk in await client.chat.completions.create(messages=messages, **options):
            for choice in chunk.choices:
                text.append(choice.delta.content or "")
                parts += choice.delta.tool_calls or []
        if not parts:
            return "".join(text)
        arguments = "".join(part.function.arguments or "" for part in parts)
        call = {"id": parts[0].id, "type": "function", "function": {"name": "add", "arguments": arguments}}
        messages.append({"role": "assistant", "content": "".join(text), "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": str(add(**json.loads(arguments)))})


asyncio.run(report(turn))
