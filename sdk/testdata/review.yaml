name: review
roles:
  writer:
    goal: Write the text.
    frontmatter:
      type: object
      properties:
        $status: { const: drafted }
        data: {}
      required: [$status]
  reviewer:
    goal: Review the text.
    frontmatter:
      oneOf:
        - type: object
          properties:
            $status: { const: approved }
          required: [$status]
        - type: object
          properties:
            $status: { const: rejected }
          required: [$status]
graph:
  $START:
    new: { role: writer, prompt: Write a draft. }
  writer:
    drafted: { role: reviewer, prompt: Review the draft. }
  reviewer:
    rejected: { role: writer, prompt: Write it again. }
    approved: { role: $END, prompt: Done. }
