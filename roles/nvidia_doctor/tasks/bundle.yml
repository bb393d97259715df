---
# Private.
- name: Make a private folder on the node
  ansible.builtin.tempfile:
    state: directory
    prefix: gpu-node-support.
  register: _nvidia_doctor_scratch

- name: Bring the bundle to the controller
  block:
    - name: Make the bundle
      gpunode.provision.gpu_support_bundle:
        path: "{{ _nvidia_doctor_scratch.path }}/bundle.tar.gz"
        timeout: "{{ nvidia_doctor_timeout }}"

    - name: Fetch the bundle
      gpunode.provision._fetch_private:
        src: "{{ _nvidia_doctor_scratch.path }}/bundle.tar.gz"
        dest: "{{ nvidia_doctor_bundle_dir | expanduser | realpath }}/{{ inventory_hostname | replace('/', '_') }}.tar.gz"
      register: _nvidia_doctor_fetched
  always:
    - name: Remove the folder
      ansible.builtin.file:
        path: "{{ _nvidia_doctor_scratch.path }}"
        state: absent
