---
- name: Start from a manager that runs, with its functions up and no vGPU
  hosts: report
  become: true
  gather_facts: false
  tasks:
    - name: Set the manager up by hand
      ansible.builtin.shell: |
        set -e
        apt-get update
        apt-get install --yes "linux-headers-$(uname -r)" pciutils /srv/lab/vgpu/*.deb
        mkdir -p /dev/char
        systemctl start nvidia-vgpud nvidia-vgpu-mgr
        /usr/lib/nvidia/sriov-manage -e ALL
        test "$(cat /sys/bus/pci/devices/0000:07:00.0/sriov_numvfs)" = 16
        test -z "$(ls /sys/bus/mdev/devices)"
      changed_when: true

    - name: Verify the node
      gpunode.provision.gpu_verify:
      register: before
      failed_when: "before is not failed or 'virtual functions are not vGPUs' not in before.msg"

- name: Put a manager on the controller
  hosts: vendor-vfio
  gather_facts: false
  tasks:
    - name: Fetch the file
      ansible.builtin.fetch:
        src: /srv/lab/vgpu/{{ lab_manager }}
        dest: "{{ nvidia_vgpu_manager_src }}"
        flat: true
