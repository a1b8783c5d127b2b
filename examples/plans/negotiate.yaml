# threadle plan run examples/plans/negotiate.yaml -p "Good morning" --agent rehearsal
# To run it for real, list agents from your own config as the candidates.
name: negotiate
description: Gives a translation to whichever agent is surest of it.
tasks:
  translate:
    candidates: [local, claude]
    bid_timeout: 30s
    prompt: "Translate into Finnish: {{ input }}"
