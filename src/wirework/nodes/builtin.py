"""Every built-in node type, in the palette's order, with the class that is imported when a flow uses it."""

BUILTIN_NODES: dict[str, str] = {
    "user_input": "wirework.nodes.control.user_input:UserInput",
    "end": "wirework.nodes.control.end:End",
    "agent": "wirework.nodes.models.agent:Agent",
    "llm": "wirework.nodes.models.llm:Llm",
    "classifier": "wirework.nodes.models.classifier:Classifier",
    "model": "wirework.nodes.models.model:Model",
    "callback": "wirework.nodes.tools.callback:CallbackNode",
    "prompt": "wirework.nodes.data.prompt:Prompt",
    "context": "wirework.nodes.data.context:ContextText",
    "variable": "wirework.nodes.data.variable:Variable",
    "transform": "wirework.nodes.data.transform:Transform",
    "code": "wirework.nodes.data.code:Code",
    "merge": "wirework.nodes.data.merge:Merge",
    "note": "wirework.nodes.data.note:Note",
    "conditional": "wirework.nodes.control.conditional:Conditional",
    "switch": "wirework.nodes.control.switch:Switch",
    "delay": "wirework.nodes.control.delay:Delay",
    "for_each": "wirework.nodes.control.for_each:ForEach",
    "repeat": "wirework.nodes.control.repeat:Repeat",
    "subflow": "wirework.nodes.control.subflow:Subflow",
}
