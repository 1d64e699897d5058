"""How each provider's API reads a request and streams a reply, for the scripted model."""

import json


def _text(content):
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content or ())


def _json(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


class OpenAI:
    name = "openai"

    def model(self, path, body):
        return body["model"]

    def turns(self, body):
        return [(message["role"], _text(message.get("content"))) for message in body["messages"]]

    def tools(self, body):
        functions = [tool["function"] for tool in body.get("tools") or ()]
        return {f["name"]: {"description": f["description"], "parameters": f["parameters"]} for f in functions}

    def schema(self, body):
        return (body.get("response_format") or {}).get("json_schema", {}).get("schema")

    def error(self, status, message):
        return {"error": {"message": message, "type": "server_error" if status >= 500 else "invalid_request_error"}}

    def whole(self, reply, model, serial):
        """For a client that asks for no stream."""
        calls = [
            {"id": f"call_{serial}_{n}", "type": "function", "function": {"name": name, "arguments": _json(arguments)}}
            for n, (name, arguments) in enumerate(reply.calls)
        ]
        message = {"role": "assistant", "content": reply.text or None, "tool_calls": calls or None}
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}
        usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
        head = {"id": f"chatcmpl-{serial}", "object": "chat.completion", "created": 1, "model": model}
        return {**head, "choices": [choice], "usage": usage}

    def events(self, reply, model, serial):
        head = {"id": f"chatcmpl-{serial}", "object": "chat.completion.chunk", "created": 1, "model": model}
        for delta in self._deltas(reply, serial):
            yield {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
        if reply.finish == "error":
            yield self.error(500, "Overloaded")
        elif reply.finish != "cut":
            reason = "length" if reply.finish == "length" else "tool_calls" if reply.calls else "stop"
            yield {**head, "choices": [{"index": 0, "delta": {}, "finish_reason": reason}]}
            yield {**head, "choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}}
            yield "[DONE]"

    def _deltas(self, reply, serial):
        yield {"role": "assistant", "content": ""}
        yield from ({"reasoning_content": piece} for piece in reply.pieces(reply.reasoning))
        yield from ({"refusal" if reply.finish == "refusal" else "content": p} for p in reply.pieces(reply.text))
        signed = {"extra_content": {"google": {"thought_signature": reply.signature}}} if reply.signature else {}
        for index, (name, arguments) in enumerate(reply.calls):
            call = {"index": index, "id": f"call_{serial}_{index}", "type": "function", **({} if index else signed)}
            yield {"tool_calls": [{**call, "function": {"name": name, "arguments": ""}}]}
            for piece in reply.pieces(_json(arguments)):
                yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}
        if signed and not reply.calls:
            yield signed


class Anthropic:
    name = "anthropic"

    def model(self, path, body):
        return body["model"]

    def turns(self, body):
        turns = [("system", _text(body["system"]))] if "system" in body else []
        for message in body["messages"]:
            if message["role"] == "assistant":
                turns.append(("assistant", _text(message["content"])))
                continue
            for block in message["content"]:
                is_result = block["type"] == "tool_result"
                turns.append(("tool", _text(block.get("content"))) if is_result else ("user", block["text"]))
        return turns

    def tools(self, body):
        tools = body.get("tools", ())
        return {t["name"]: {"description": t["description"], "parameters": t["input_schema"]} for t in tools}

    def schema(self, body):
        return body.get("output_config", {}).get("format", {}).get("schema")

    def error(self, status, message):
        kind = "overloaded_error" if status >= 500 else "invalid_request_error"
        return {"type": "error", "error": {"type": kind, "message": message}}

    def events(self, reply, model, serial):
        message = {"id": f"msg_{serial}", "type": "message", "role": "assistant", "model": model, "content": []}
        yield {"type": "message_start", "message": {**message, "usage": {"input_tokens": 10, "output_tokens": 1}}}
        yield {"type": "ping"}
        for index, (block, deltas) in enumerate(self._blocks(reply, serial)):
            yield {"type": "content_block_start", "index": index, "content_block": block}
            yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
            yield {"type": "content_block_stop", "index": index}
        if reply.finish == "error":
            yield self.error(529, "Overloaded")
        elif reply.finish != "cut":
            usual = "tool_use" if reply.calls else "end_turn"
            delta = {"stop_reason": {"length": "max_tokens", "refusal": "refusal"}.get(reply.finish, usual)}
            if reply.finish == "refusal":
                delta["stop_details"] = {"type": "refusal", "explanation": reply.text}
            yield {"type": "message_delta", "delta": delta, "usage": {"output_tokens": 5}}
            yield {"type": "message_stop"}

    def _blocks(self, reply, serial):
        if reply.reasoning or reply.signature:
            deltas = [{"type": "thinking_delta", "thinking": piece} for piece in reply.pieces(reply.reasoning)]
            deltas.append({"type": "signature_delta", "signature": reply.signature})
            yield {"type": "thinking", "thinking": "", "signature": ""}, deltas
        if reply.text and reply.finish != "refusal":
            yield {"type": "text", "text": ""}, [{"type": "text_delta", "text": p} for p in reply.pieces(reply.text)]
        for index, (name, arguments) in enumerate(reply.calls):
            deltas = [{"type": "input_json_delta", "partial_json": p} for p in reply.pieces(_json(arguments))]
            yield {"type": "tool_use", "id": f"toolu_{serial}_{index}", "name": name, "input": {}}, deltas


class Gemini:
    name = "gemini"

    def model(self, path, body):
        return path.partition("/models/")[2].partition(":")[0]

    def turns(self, body):
        turns = [("system", _text(body["systemInstruction"]["parts"]))] if "systemInstruction" in body else []
        for content in body["contents"]:
            if content["role"] == "model":
                turns.append(("assistant", _text(content["parts"])))
                continue
            for part in content["parts"]:
                result = part.get("functionResponse", {}).get("response")
                turns.append(
                    ("tool", result.get("output", result.get("error", result))) if result else ("user", part["text"])
                )
        return turns

    def tools(self, body):
        # The API takes both spellings of a field.
        return {
            f["name"]: {
                "description": f.get("description"),
                "parameters": f.get("parametersJsonSchema") or f["parameters_json_schema"],
            }
            for tool in body.get("tools", ())
            for f in tool["functionDeclarations"]
        }

    def schema(self, body):
        return body.get("generationConfig", {}).get("responseJsonSchema")

    def error(self, status, message):
        kind = "UNAVAILABLE" if status >= 500 else "INVALID_ARGUMENT"
        return {"error": {"code": status, "message": message, "status": kind}}

    def events(self, reply, model, serial):
        if reply.finish == "refusal":
            yield {"promptFeedback": {"blockReason": "SAFETY", "blockReasonMessage": reply.text}}
            return
        parts = [{"text": piece, "thought": True} for piece in reply.pieces(reply.reasoning)]
        parts += [{"text": piece} for piece in reply.pieces(reply.text)]
        yield from ({"candidates": [{"content": {"role": "model", "parts": [part]}}]} for part in parts)
        last = [{"functionCall": {"name": name, "args": arguments}} for name, arguments in reply.calls]
        last = last or [{"text": ""}]
        if reply.signature:
            last[0]["thoughtSignature"] = reply.signature
        if reply.finish == "error":
            yield self.error(503, "Overloaded")
        elif reply.finish != "cut":
            reason = "MAX_TOKENS" if reply.finish == "length" else "STOP"
            yield {
                "candidates": [{"content": {"role": "model", "parts": last}, "finishReason": reason}],
                "usageMetadata": {"promptTokenCount": 10, "candidatesTokenCount": 5, "totalTokenCount": 15},
            }


_FORMATS = {"/v1/chat/completions": OpenAI(), "/v1/messages": Anthropic(), ":streamGenerateContent": Gemini()}


def format_at(path):
    return next((wire for ending, wire in _FORMATS.items() if path.partition("?")[0].endswith(ending)), None)
