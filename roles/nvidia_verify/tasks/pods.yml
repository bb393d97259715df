---
# Private. Verifies _nvidia_verify_nodes, and unless _nvidia_verify_only_these the cluster's other GPU nodes.
- name: Verify that a pod gets a GPU on every node
  gpunode.provision.gpu_cluster_verify:
    kubeconfig: "{{ _gpu_kubeconfig or omit }}"
    context: "{{ gpu_kube_context or omit }}"
    kubectl: "{{ gpu_kubectl }}"
    image_mirrors: "{{ _nvidia_verify_mirrors | default(gpu_image_mirrors) or omit }}"
    # An upgrade tries its driver. Going back to the old one would not make a node strict.
    strict_allocation: "{{ false if _nvidia_verify_only_these else omit if gpu_strict_allocation is none else gpu_strict_allocation }}"
    require_pods: "{{ _nvidia_verify_plugin_changed | default(false) }}"
    nodes: "{{ _nvidia_verify_nodes }}"
    discover: "{{ not (_nvidia_verify_only_these or ansible_limit | default('')) and ansible_play_batch | length == ansible_play_hosts | length }}"
    selector: "{{ omit if _nvidia_verify_only_these else nvidia_verify_node_selector or omit }}"
    namespace: "{{ nvidia_verify_namespace }}"
    image: "{{ nvidia_verify_image or omit }}"
    runtime_class: "{{ nvidia_verify_runtime_class or omit }}"
    timeout: "{{ nvidia_verify_cluster_timeout }}"
  delegate_to: "{{ _gpu_kube_host }}"
  vars:
    ansible_become: "{{ gpu_kube_become }}"
  register: _nvidia_verify_cluster_result

- name: Say what the pods verified
  ansible.builtin.debug:
    msg: "{{ _nvidia_verify_cluster_result.msg }}"
  # When the host that acts for the cluster fails, the next one takes its place.
  when: _nvidia_verify_cluster_result is not skipped
