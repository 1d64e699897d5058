cases:
  - name: All three speak, and only the chair replies
    model:
      optimist: People will be rested.
      sceptic: Customers will wait longer.
      engineer: It takes a rota.
      chair: Try it for a month, with a rota.
    message: Should we move to a four-day week?
    expect:
      reply: Try it for a month, with a rota.
      ran: [optimist, sceptic, engineer, views, chair]
