version: 1
name: fix-bug
description: Finds the package that a bug is in, then fixes and tests it in that directory.

# `x-` keys are ignored, so they are a place for anchors.
x-package: &package
  type: string
  description: the package's directory, relative to where the thread started
  examples: ["."]

x-in-package: &in-package
  location: "{{ package }}"

roles:
  locator:
    goal: Find the package that holds the bug. Change nothing.
    frontmatter:
      properties:
        $status: { const: located }
        package: *package
        suspects: { type: array, items: { type: string }, description: files to read first }
      required: [$status, package]

  fixer:
    goal: Fix the bug with the smallest change that is correct.
    procedure: !include prompts/fixer.md
    frontmatter:
      properties:
        $status: { const: fixed }
        package: *package
      required: [$status, package]

  tester: !include roles/tester.yaml

graph:
  $START:
    new: { role: locator, prompt: Find where the bug in the task comes from. }
  locator:
    located:
      <<: *in-package
      role: fixer
      prompt: |
        Fix the bug in {{ package }}.
        {%- if suspects != empty %} Start with {{ suspects | join: ", " }}.{% endif %}
  fixer:
    fixed:
      <<: *in-package
      role: tester
      prompt: Test the fix in {{ package }}.
  tester:
    passed: { role: $END, prompt: The bug is fixed. }
    failed:
      <<: *in-package
      role: fixer
      prompt: !include prompts/failures.md
