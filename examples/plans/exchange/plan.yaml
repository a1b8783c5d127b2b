name: exchange
description: Two workers that each need a result of the other's while both run.
tasks:
  order: { agent: buyer, prompt: Place the order. }
  quote: { agent: seller, prompt: Quote a price. }
