---
title: gpunode.provision
changes_file: changelog.yaml
changes_format: combined
changelog_nice_yaml: true
changelog_sort: version
notesdir: fragments
keep_fragments: false
use_fqcn: true
output:
  - file: CHANGELOG.md
    format: md
    global_toc_depth: 1
sections:
  - [breaking_changes, Upgrade steps]
  - [major_changes, Major changes]
  - [minor_changes, Minor changes]
  - [deprecated_features, Deprecated features]
  - [removed_features, Removed features]
  - [security_fixes, Security fixes]
  - [bugfixes, Bug fixes]
  - [known_issues, Known issues]
