---
# Private. This is a file of its own because a skipped task would replace the result of an earlier play.
- name: Load the images into containerd
  gpunode.provision.gpu_images:
    archives: "{{ gpu_image_archives }}"
  register: _gpu_images_result
