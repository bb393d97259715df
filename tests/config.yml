---
# For ansible-test: nodes run the modules on Python 3.9 or later.
modules:
  python_requires: ">=3.9"
