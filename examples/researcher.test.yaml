# Only the models are scripted. The search reads the real policies, and the calculator does the real sum.
cases:
  - name: The lead gets the price from the librarian and the sum from the analyst
    model:
      lead:
        - {tool: librarian, args: {request: "What does a seat cost?"}}
        - {tool: analyst, args: {request: 12 seats at 9 euros for 10 paid months}}
        - They cost 1080 euros a year (billing.md).
      librarian:
        - {tool: search_policies, args: {word: seat}}
        - A seat costs 9 euros a month, and a year costs ten months (billing.md).
      analyst:
        - {tool: calculate, args: {expression: 12 * 9 * 10}}
        - 12 * 9 * 10 = 1080
    message: What do 12 seats cost for a year?
    expect:
      reply: {contains: 1080 euros}
      tools:
        - {name: librarian}
        - {name: search_policies, result: {contains: "billing.md: - A seat costs 9 euros"}}
        - {name: analyst}
        - {name: calculate, result: 1080}
