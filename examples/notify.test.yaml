# A test sends nothing, so these need no mail server and no Slack token.
cases:
  - name: The update goes out by email, with its subject, and to Slack
    model:
      write: '{"subject": "Ticket 12", "response": "Ticket **12** is closed."}'
    message: 12 done
    expect:
      reply: Ticket **12** is closed.
      sent:
        - {node: mail, subject: Ticket 12}
        - {node: post, channel: "#updates", text: Ticket *12* is closed.}

  - name: An answer that is not JSON goes out under a plain subject
    model:
      write: Ticket 12 is closed.
    message: 12 done
    expect:
      sent: [{node: mail, subject: Update}, {node: post}]

  - name: If the email fails, nothing is posted
    model:
      write: Ticket 12 is closed.
    outputs:
      mail.error: The mail server is down.
    message: 12 done
    expect:
      error: node-failed
      sent: []
