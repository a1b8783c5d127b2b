name: plan:reflect
roles:
  reflector:
    goal: Find out why a task in a plan failed, and what change to the plan would mend it.
    procedure: >
      input_error: the task was given something wrong or missing.
      resource_error: an agent, a file or a service that it needs is not available.
      logic_error: the tasks or their order are wrong.
      timeout: it ran out of time.
    frontmatter:
      properties:
        $status: { const: done }
        failure_type: { enum: [input_error, resource_error, logic_error, timeout] }
        root_cause: { type: string, minLength: 1, maxLength: 600 }
        suggested_fix: { type: string, minLength: 1, maxLength: 600 }
      required: [failure_type, root_cause, suggested_fix]
graph:
  $START:
    new: { role: reflector, prompt: Report the cause of the failure and a fix. }
  reflector:
    done: { role: $END, prompt: Done. }
