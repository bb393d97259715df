"""The Kubernetes API, as a pod's service account."""

import json
import os
import ssl
import urllib.request
from pathlib import Path

ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


def call(path, method="GET", body=None, group="api/v1"):
    headers = {
        "Authorization": f"Bearer {(ACCOUNT / 'token').read_text()}",
        "Content-Type": "application/merge-patch+json" if method == "PATCH" else "application/json",
    }
    url = f"https://{os.environ['KUBERNETES_SERVICE_HOST']}/{group}/{path}"
    request = urllib.request.Request(url, body and json.dumps(body).encode(), headers, method=method)
    with urllib.request.urlopen(
        request, timeout=30, context=ssl.create_default_context(cafile=ACCOUNT / "ca.crt")
    ) as reply:
        return json.load(reply)
