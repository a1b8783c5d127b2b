name: plan:evaluate
roles:
  evaluator:
    goal: Judge how well a result does what its task asked.
    frontmatter:
      properties:
        $status: { const: done }
        score: { type: number, minimum: 0, maximum: 1, description: 0 is useless and 1 flawless }
        feedback: { type: string, maxLength: 1500, description: what would make it better }
      required: [score, feedback]
graph:
  $START:
    new: { role: evaluator, prompt: Score the result. }
  evaluator:
    done: { role: $END, prompt: Done. }
