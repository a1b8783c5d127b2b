name: plan:replan
roles:
  replanner:
    goal: Revise a plan so that it gets past a task that failed.
    procedure: >
      Under `tasks`, list only the tasks to add or change. A task that exists keeps every key that
      you leave out, and a new one needs a prompt. Reorder tasks by changing `needs`. Tasks that
      failed run again, and finished ones keep their results and cannot be changed. A prompt is a
      Liquid template, in which {{ input }} is the plan's input and {{ tasks.NAME }} a task's output.
    frontmatter:
      properties:
        $status: { const: done }
        tasks:
          type: array
          items:
            type: object
            properties:
              name: { type: string, description: "letters, digits, _ and -" }
              prompt: { type: string }
              needs: { type: array, items: { type: string } }
              agent: { type: string }
              workflow: { type: string }
              for_each: { type: string, description: such as tasks.NAME.FIELD }
              retries: { type: integer }
              timeout: { type: string, description: such as 10m }
            required: [name]
            additionalProperties: false
        remove: { type: array, items: { type: string }, description: the tasks to drop }
      required: [tasks]
graph:
  $START:
    new: { role: replanner, prompt: Revise the plan. }
  replanner:
    done: { role: $END, prompt: Done. }
