import asyncio

from cases import INSTRUCTIONS, add, report
from google.adk.agents import LlmAgent
from google.adk.agents.run_config import RunConfig, StreamingMode
from google.adk.integrations.openai import OpenAILlm
from google.adk.runners import InMemoryRunner
from google.genai.types import Content, Part

MODEL = OpenAILlm(model="scripted")
STREAMING = RunConfig(streaming_mode=StreamingMode.SSE)
PLAIN, WITH_TOOL = (
    InMemoryRunner(LlmAgent(name="agent", model=MODEL, instruction=INSTRUCTIONS, tools=tools)) for tools in ([], [add])
)


async def turn(case: str) -> str:
    runner = WITH_TOOL if case == "tool" else PLAIN
    session = await runner.session_service.create_session(app_name=runner.app_name, user_id="user")
    message = Content(role="user", parts=[Part(text=case)])
    events = runner.run_async(user_id="user", session_id=session.id, new_message=message, run_config=STREAMING)
    return "".join(
        [part.text or "" async for event in events if event.partial and event.content for part in event.content.parts]
    )


asyncio.run(report(turn))
