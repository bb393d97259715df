import os

# Workers that run side by side give their nodes the same names.
if worker := os.environ.get("PYTEST_XDIST_WORKER"):
    os.environ["LAB_NAMESPACE"] = worker
