cases:
  - name: A double charge goes to billing
    model:
      route: billing
      billing: Which invoice was it?
    message: I was charged twice
    expect:
      reply: Which invoice was it?
      ran: [policy, billing]
      skipped: [technical, general]

  - name: Small talk stays at the front desk
    model:
      route: other
      general: Hello. I can help with billing and technical questions.
    message: Good morning
    expect:
      reply: {contains: billing and technical}
      ran: [general]
      skipped: [billing, technical]

  - name: A conversation moves from one desk to another
    model:
      route: [technical, billing]
      technical: Which error do you see?
      billing: Which invoice was it?
    turns:
      - message: It crashes
        expect: {reply: "Which error do you see?", ran: [technical], skipped: [billing, general]}
      - message: And I was charged twice
        expect: {reply: "Which invoice was it?", ran: [billing], skipped: [technical, general]}
