"""What runs on a node in place of NVIDIA's hardware and software."""
