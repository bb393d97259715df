---
nvidia_verify_handlers: [nvidia-cdi, nvidia]
nvidia_verify_timeout: 120
