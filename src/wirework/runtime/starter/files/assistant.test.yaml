# Run these with: wirework test
# The model's answers are scripted, so they need no key and no network.
cases:
  - name: The agent is briefed with the policy, and answers
    model:
      assistant: You have 30 days from delivery.
    message: How many days do I have to return an item?
    expect:
      reply: {contains: 30 days}
      ran: [policy, brief, assistant]
