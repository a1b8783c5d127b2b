name: calculate
roles:
  analyst:
    goal: Answer the question, using the tools for any arithmetic.
    frontmatter:
      type: object
      properties:
        $status: { const: answered }
        tool_calls: { type: integer }
      required: [$status, tool_calls]
graph:
  $START:
    new: { role: analyst, prompt: Answer the question. }
  analyst:
    answered: { role: $END, prompt: Done. }
