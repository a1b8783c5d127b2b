name: hello
roles:
  greeter:
    frontmatter:
      properties:
        $status: { const: done }
graph:
  $START:
    new: { role: greeter, prompt: Answer the task in one or two sentences. }
  greeter:
    done: { role: $END, prompt: Done. }
