name: plan:split
roles:
  planner:
    goal: Split a goal into a few tasks that other agents can do. Do not do them.
    procedure: >
      Use as few tasks as the goal needs. Tasks of one stage run at the same time, and each sees the
      goal and the results of all earlier stages. The results are combined afterwards, so add no
      task for that.
    frontmatter:
      properties:
        $status: { const: done }
        tasks:
          type: array
          minItems: 1
          maxItems: 12
          items:
            type: object
            properties:
              name: { type: string, maxLength: 40, description: a word or two }
              prompt: { type: string, minLength: 1, maxLength: 1500, description: what to do }
              stage: { type: integer, minimum: 1, maximum: 12 }
            required: [name, prompt, stage]
            additionalProperties: false
      required: [tasks]
graph:
  $START:
    new: { role: planner, prompt: List the tasks. }
  planner:
    done: { role: $END, prompt: Done. }
