---
minor_changes:
  - >-
    Manual - The pages have moved to ``docs/reference`` and ``docs/contributing``, and ``docs/README.md`` lists them. A
    reference of every variable and public module is generated from the source, and each role's README has an example play.
