# A model with no scripted answer fails its case, so the first two also show that no model was called.
cases:
  - name: A card number does not reach the refund agent
    message: A refund to 4242 4242 4242 4242
    expect:
      reply: Please do not send card numbers here. Ask again without it.
      ran: [refunds]
      skipped: [sales]

  - name: A card number does not reach the sales agent
    message: Put the team plan on 4242-4242-4242-4242
    expect:
      reply: Please do not send card numbers here. Ask again without it.
      ran: [sales]
      skipped: [refunds]

  - name: An invoice number is let through
    model:
      refunds: Invoice 20418 will be refunded.
    message: A refund for invoice 20418
    expect:
      reply: Invoice 20418 will be refunded.
