"""The parameter by which ADK gives a tool its context. Here a model would be asked to make one up."""

ADK_CONTEXT = "tool_context"
ADK_CONTEXT_REMEDY = "Tools get no ADK context: remove it, and use state in a before_tool or after_tool callback"
