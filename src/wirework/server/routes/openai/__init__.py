"""Each flow as a model, in OpenAI's protocol."""

from wirework.server.routes.openai.routes import openai_routes

__all__ = ["openai_routes"]
