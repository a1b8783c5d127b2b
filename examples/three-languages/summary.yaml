name: summary
description: Python cuts an article down, TypeScript checks its length, and Go counts its words.
roles:
  writer:
    goal: Summarise article.txt.
    frontmatter:
      type: object
      properties:
        $status: { const: drafted }
        text: { type: string }
      required: [$status, text]
  reviewer:
    goal: Approve a summary that is short enough.
    frontmatter:
      oneOf:
        - type: object
          properties:
            $status: { const: approved }
            text: { type: string }
          required: [$status, text]
        - type: object
          properties:
            $status: { const: too_long }
            limit: { type: integer }
          required: [$status, limit]
  counter:
    goal: Count the summary's words.
    frontmatter:
      type: object
      properties:
        $status: { const: counted }
        words: { type: integer }
      required: [$status, words]
graph:
  $START:
    new: { role: writer, prompt: Write a summary. }
  writer:
    drafted: { role: reviewer, prompt: Review the summary. }
  reviewer:
    too_long: { role: writer, prompt: "Keep it within {{ limit }} characters." }
    approved: { role: counter, prompt: Count the words. }
  counter:
    counted: { role: $END, prompt: Done. }
