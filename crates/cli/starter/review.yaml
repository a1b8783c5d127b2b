# yaml-language-server: $schema=workflow.schema.json
name: review
description: A writer drafts a text, and a reviewer approves it or sends it back.

# Each role replies with a status and the fields that its schema asks for, and then its text.
roles:
  writer:
    goal: Write what the task asks for, clearly and briefly.
    frontmatter:
      properties:
        $status: { const: drafted }

  reviewer:
    goal: Approve the draft if it is correct and does the task. Otherwise say what to change.
    frontmatter:
      oneOf:
        - properties:
            $status: { const: approved }
        - properties:
            $status: { const: rejected }
            changes: { type: string }
          required: [changes]

# A role's status chooses who goes next, and what they are told.
graph:
  $START:
    new: { role: writer, prompt: Write a first draft. }
  writer:
    drafted: { role: reviewer, prompt: Review the draft. }
  reviewer:
    approved: { role: $END, prompt: Approved. }
    rejected: { role: writer, prompt: "Revise your draft: {{ changes }}" }
