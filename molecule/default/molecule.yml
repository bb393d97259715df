---
# `site` with no variable set, on each supported system and each containerd series.
platforms:
  - {name: debian12, system: debian12, hardware: v100}
  - {name: debian13, system: debian13, hardware: 8xa100}
  - {name: ubuntu2204, system: ubuntu2204, hardware: 2xt4}
  - {name: ubuntu2404, system: ubuntu2404, hardware: mig}
