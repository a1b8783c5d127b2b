name: task
roles:
  assistant:
    goal: Do what the task asks.
    frontmatter:
      properties: { $status: { const: done } }
graph:
  $START: { new: { role: assistant, prompt: Begin. } }
  assistant: { done: { role: $END, prompt: Done. } }
