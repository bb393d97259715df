---
- name: Refuse misspelt settings
  gpunode.provision._check_variables:
