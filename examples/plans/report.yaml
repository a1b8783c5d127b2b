# threadle plan run examples/plans/report.yaml -p "Leases in distributed systems" --agent rehearsal
name: report
description: Outlines a report, writes its sections at once, and joins them.
parallel: 4
tasks:
  outline:
    prompt: List three section titles for a short report on {{ input }}.
    output:
      properties:
        titles: { type: array, items: { type: string }, minItems: 3, maxItems: 3 }
      required: [titles]
  section:
    for_each: tasks.outline.titles
    prompt: Write the section "{{ item }}" of a report on {{ input }}, in one paragraph.
    retries: 1
    timeout: 10m
  join:
    prompt: |
      Join these sections into one report.
      {% for text in tasks.section %}
      {{ text }}
      {% endfor %}
