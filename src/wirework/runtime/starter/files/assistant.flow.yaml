# An agent answers questions from policy.md. After a change, run: wirework check assistant.flow.yaml
version: 1
name: Policy assistant
nodes:
  - {id: start, type: user_input}
  - id: policy
    type: context
    data:
      path: policy.md
  - id: brief
    type: prompt
    data:
      text: |
        You answer customers' questions about our shop. Use only the policy below. Answer in one or two sentences.

        {{ input }}
  - {id: assistant, type: agent}
edges:
  - start -> assistant
  - policy -> brief
  - brief -> assistant.instructions
