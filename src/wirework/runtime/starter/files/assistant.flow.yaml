# An agent answers questions from policy.md. After a change, run: wirework check assistant.flow.yaml
version: 1
name: Policy assistant
description: Answers from policy.md. Ask how many days you have to return an item.
nodes:
  - {id: start, type: user_input, position: {x: 424, y: 0}}
  - id: policy
    type: context
    position: {x: 0, y: 170}
    data:
      path: policy.md
  - id: brief
    type: prompt
    position: {x: 344, y: 170}
    data:
      text: |
        You answer customers' questions about our shop. Use only the policy below. Answer in one or two sentences.

        {{ input }}
  - {id: assistant, type: agent, position: {x: 688, y: 30}}
edges:
  - start -> assistant
  - policy -> brief
  - brief -> assistant.instructions
