version: 1
name: review
description: A writer drafts a text, and a reviewer approves it or sends it back.

roles:
  writer:
    goal: Write what the task asks for, clearly and briefly.
    output: The whole text, below the frontmatter.
    frontmatter:
      type: object
      properties:
        $status: { const: drafted }
        summary: { type: string, maxLength: 300, description: one sentence }
      required: [$status, summary]

  reviewer:
    goal: Approve the draft if it is correct and does the task. Otherwise say what to change.
    frontmatter:
      oneOf:
        # A very small model takes the first status, so the one that ends the thread comes first.
        - properties:
            $status: { const: approved }
            verdict: { type: string, maxLength: 300, description: one sentence }
          required: [$status, verdict]
        - properties:
            $status: { const: rejected }
            changes: { type: string, maxLength: 800 }
          required: [$status, changes]

graph:
  $START:
    new: { role: writer, prompt: Write a first draft. }
    resume: { role: writer, prompt: Revise your draft. }
  writer:
    drafted: { role: reviewer, prompt: "Review the draft. Its author says: {{ summary }}" }
  reviewer:
    approved: { role: $END, prompt: "Approved: {{ verdict }}" }
    rejected: { role: writer, prompt: "Revise your draft: {{ changes }}" }
