name: count
roles:
  counter:
    goal: Count the words.
    frontmatter:
      type: object
      properties:
        $status: { const: counted }
        words: { type: integer }
      required: [$status, words]
graph:
  $START:
    new: { role: counter, prompt: Count the words. }
  counter:
    counted: { role: $END, prompt: Done. }
