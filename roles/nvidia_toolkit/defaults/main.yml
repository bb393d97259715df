---
nvidia_toolkit_version: ""
nvidia_toolkit_add_repos: null
nvidia_toolkit_repo_url: null
nvidia_toolkit_repo_key_fingerprint: null
nvidia_toolkit_pin: null
nvidia_toolkit_repo_key: null

# Private. What the caller sets up before it makes the node strict.
_nvidia_toolkit_strict_after: []
