name: relay
x-role: &role { frontmatter: { properties: { $status: { const: done } } } }
roles:
  r1: *role
  r2: *role
  r3: *role
  r4: *role
  r5: *role
  r6: *role
  r7: *role
  r8: *role
  r9: *role
  r10: *role
graph:
  $START: { new: { role: r1, prompt: Begin. } }
  r1: { done: { role: r2, prompt: Go on. } }
  r2: { done: { role: r3, prompt: Go on. } }
  r3: { done: { role: r4, prompt: Go on. } }
  r4: { done: { role: r5, prompt: Go on. } }
  r5: { done: { role: r6, prompt: Go on. } }
  r6: { done: { role: r7, prompt: Go on. } }
  r7: { done: { role: r8, prompt: Go on. } }
  r8: { done: { role: r9, prompt: Go on. } }
  r9: { done: { role: r10, prompt: Go on. } }
  r10: { done: { role: $END, prompt: Go on. } }
