"""`site` judges the device plugin against the toolkit and the MIG layout that it has yet to make."""

import pytest
from harness import plays

pytestmark = pytest.mark.extended


def test_what_the_plugin_could_not_serve_is_refused_before_the_node_changes(ready, tmp_path):
    node = ready("debian13", "2xa100")
    requests = {
        "no resource for a part of a GPU instance": {"nvidia_mig_layout": [{"profiles": {"1c.3g.20gb": 3}}]},
        "HAMi cannot hand out the MIG instances": {
            "nvidia_mig_layout": [{"profiles": {"3g.20gb": 2}}],
            "nvidia_kubernetes_plugin": "hami",
        },
        "toolkit 1.17.8 fails on a hook": {"nvidia_toolkit_version": "1.17.8", "gpu_device_list_strategy": "cdi-cri"},
    }
    for cause, variables in requests.items():
        run = plays.play(node, check=False, nvidia_kubernetes_output_dir=str(tmp_path), **variables)
        assert run.code and cause in run.text, run
        assert run.changed == 0
