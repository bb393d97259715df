---
# The driver and the toolkit with stock modules, one task a step, as other roles do it. Gathering facts is the 21st task.
- name: Install the driver and the toolkit
  hosts: gpu_nodes
  become: true
  vars:
    driver_url: "{{ nvidia_driver_repo_url }}/debian{{ ansible_facts.distribution_major_version }}/{{ ansible_facts.architecture }}"
  tasks:
    - name: Keep nouveau out
      ansible.builtin.copy:
        content: "blacklist nouveau\n"
        dest: /etc/modprobe.d/nouveau.conf
        mode: "0644"

    - name: Make the folder for keys
      ansible.builtin.file:
        path: /etc/apt/keyrings
        state: directory
        mode: "0755"

    - name: Fetch the driver's key
      ansible.builtin.get_url:
        url: "{{ driver_url }}/8793F200.pub"
        dest: /etc/apt/keyrings/cuda.asc
        mode: "0644"

    - name: Pin the branch
      ansible.builtin.copy:
        content: "Package: /./\nPin: version 620.*\nPin-Priority: 900\n"
        dest: /etc/apt/preferences.d/cuda
        mode: "0644"

    - name: Add the driver's repository
      ansible.builtin.lineinfile:
        path: /etc/apt/sources.list.d/cuda.list
        line: deb [signed-by=/etc/apt/keyrings/cuda.asc] {{ driver_url }}/ /
        create: true
        mode: "0644"

    - name: Install the headers
      ansible.builtin.apt:
        name: linux-headers-amd64
        update_cache: true
      changed_when: false

    - name: Install the driver
      ansible.builtin.apt:
        name: nvidia-open

    - name: Install the driver's daemons
      ansible.builtin.apt:
        name: [nvidia-persistenced, nvidia-fabricmanager-direct]

    - name: Make the folder for the override
      ansible.builtin.file:
        path: /etc/systemd/system/nvidia-persistenced.service.d
        state: directory
        mode: "0755"

    - name: Configure persistenced
      ansible.builtin.copy:
        content: "[Service]\nRestart=on-failure\n"
        dest: /etc/systemd/system/nvidia-persistenced.service.d/override.conf
        mode: "0644"

    - name: Set the module's parameters
      ansible.builtin.copy:
        content: "options nvidia NVreg_EnableGpuFirmware=1\n"
        dest: /etc/modprobe.d/nvidia.conf
        mode: "0644"

    - name: Start persistenced
      ansible.builtin.systemd_service:
        name: nvidia-persistenced
        state: started
        enabled: true

    - name: Start the fabric manager
      ansible.builtin.systemd_service:
        name: nvidia-fabricmanager
        state: started
        enabled: true

    - name: Ask the driver
      ansible.builtin.command: nvidia-smi -L
      changed_when: false

    - name: Fetch the toolkit's key
      ansible.builtin.get_url:
        url: "{{ nvidia_toolkit_repo_url }}/gpgkey"
        dest: /etc/apt/keyrings/toolkit.asc
        mode: "0644"

    - name: Add the toolkit's repository
      ansible.builtin.lineinfile:
        path: /etc/apt/sources.list.d/toolkit.list
        line: deb [signed-by=/etc/apt/keyrings/toolkit.asc] {{ nvidia_toolkit_repo_url }}/stable/deb/amd64 /
        create: true
        mode: "0644"

    - name: Install the toolkit
      ansible.builtin.apt:
        name: nvidia-container-toolkit
        update_cache: true
      changed_when: false

    - name: Ask the toolkit
      ansible.builtin.command: nvidia-ctk --version
      changed_when: false

    - name: Look at the toolkit's config
      ansible.builtin.stat:
        path: /etc/nvidia-container-runtime/config.toml

    - name: Start containerd
      ansible.builtin.systemd_service:
        name: containerd
        state: started
        enabled: true
