name: review-loop
description: Two roles alternate until one says that the work is done.
roles:
  developer:
    frontmatter:
      oneOf:
        - properties: { $status: { const: submitted }, started_ms: { type: number } }
        - properties: { $status: { const: done }, started_ms: { type: number } }
  reviewer:
    frontmatter:
      oneOf:
        - properties: { $status: { const: rejected }, started_ms: { type: number } }
        - properties: { $status: { const: done }, started_ms: { type: number } }
graph:
  $START:
    new: { role: developer, prompt: Write it. }
  developer:
    submitted: { role: reviewer, prompt: Review it. }
    done: { role: $END, prompt: Done. }
  reviewer:
    rejected: { role: developer, prompt: Revise it. }
    done: { role: $END, prompt: Done. }
