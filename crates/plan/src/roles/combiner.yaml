name: plan:combine
roles:
  combiner:
    goal: Combine the results of several tasks into one answer to a goal.
    output: The whole answer, which must stand on its own.
    frontmatter:
      x-plain: true
      properties:
        $status: { const: done }
graph:
  $START:
    new: { role: combiner, prompt: Write the answer. }
  combiner:
    done: { role: $END, prompt: Done. }
