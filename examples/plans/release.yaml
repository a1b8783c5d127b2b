# threadle plan run examples/plans/release.yaml -p "Version 2 adds plans" --agent rehearsal
name: release
description: Writes release notes, and revises itself if a task fails.
adaptive:
  enabled: true
  max_reflections: 2
  skip_stages: [announce]
tasks:
  notes:
    workflow: ../review.yaml
    prompt: "Write release notes for this change: {{ input }}"
  risks:
    prompt: "List what this change could break: {{ input }}"
  announce:
    needs: notes
    prompt: |
      Write a short announcement of this change: {{ input }}
      Warn of these risks: {{ tasks.risks }}
