name: plan:bid
roles:
  bidder:
    goal: Say how likely you are to do a task well. Do not do the task.
    frontmatter:
      oneOf:
        - properties:
            $status: { const: bid }
            confidence: { type: number, minimum: 0, maximum: 1 }
            reason: { type: string, description: one sentence }
          required: [confidence, reason]
        - properties:
            $status: { const: decline }
            reason: { type: string, description: one sentence }
          required: [reason]
graph:
  $START:
    new: { role: bidder, prompt: Bid for the task or decline it. Do not do it yet. }
  bidder:
    bid: { role: $END, prompt: Done. }
    decline: { role: $END, prompt: Done. }
