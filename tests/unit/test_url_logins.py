"""No module shows the login of a URL: not in `invocation`, the node's log, a diff, a warning or an error."""

import base64
import json
import os
import subprocess
import sys

import pytest
from ansible_collections.gpunode.provision.plugins.plugin_utils import _bundle
from harness import COLLECTIONS
from harness.simulated_node import SimulatedNode

URLS = [
    "https://robot:SECRET@mirror.example/repos",
    "https://robot:a/SECRET@b SECRET@mirror.example/repos",
    "https://SECRET@mirror.example/repos",
    "https://mirror.example/key?signature=SECRET",
    "robot:SECRET@mirror.example/repos",
]
# A module that quotes its argument wherever it can. What it would log goes to standard error.
CARELESS = """
import sys, syslog
from ansible.module_utils import basic
from ansible_collections.gpunode.provision.plugins.module_utils import _module
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import Refused

def work(params, check):
    url = params["values"]["charts"][0]
    if params["end"] != "well":
        raise {"refused": Refused, "crashed": ValueError}[params["end"]](f"Cannot read {url}.")
    diff = [{"before": "deb https://earlier:SECRET0@mirror.example/ /", "after": f"deb {url} /"}]
    return {"changes": [f"read {url}"], "diff": diff, "warnings": [f"Slow: {url}"], "files": {"values.yaml": url}}

basic.has_journal, syslog.syslog = False, lambda _priority, line: print(line, file=sys.stderr)
_module.run({"values": {"type": "dict"}, "end": {"type": "str"}, "src": {"type": "str", "no_log": True}}, work)
"""


# The same for a module with parts, whose arguments arrive as one text.
WITH_PARTS = """
import json, sys, syslog
from ansible.module_utils import basic
from ansible_collections.gpunode.provision.plugins.module_utils import _module

def work(params, check):
    given = module.validate_part("driver", {"url": {}, "password": {"no_log": True}}, json.loads(params["steps"]))
    told = {"changes": [f"read {given['url']} with {given['password']}"], "handlers": ["nvidia-cdi"]}
    return {"steps": {"runtimes": {**told, "runtimes": {"docker": told}}}, "warnings": told["changes"]}

basic.has_journal, syslog.syslog = False, lambda _priority, line: print(line, file=sys.stderr)
module = _module.start({"steps": {"type": "str", "no_log": True}, "values": {"type": "dict"}})
_module.finish(module, work)
"""


def careless(url, program=CARELESS, **arguments):
    arguments.update(values={"charts": [url]}, bundle=base64.b64encode(_bundle.pack({})).decode(), _ansible_diff=True)
    done = subprocess.run(
        [sys.executable, "-c", program],
        input=json.dumps({"ANSIBLE_MODULE_ARGS": arguments}),
        env={**os.environ, "PYTHONPATH": str(COLLECTIONS)},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.stdout, done.stderr
    return json.loads(done.stdout), done.stderr


@pytest.mark.parametrize("url", URLS)
def test_only_the_files_that_the_user_asked_for_have_the_login(url):
    result, log = careless(url, end="well", src="https://robot:a@files.example/SECRET1/driver.run")
    assert result.pop("files") == {"values.yaml": url}
    assert "SECRET" not in json.dumps(result) + log
    assert "Invoked with" in log and "mirror.example" in result["changes"][0] and "Slow" in str(result["warnings"])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [({"end": "refused"}, "Cannot read"), ({"end": "crashed"}, "ValueError: Cannot read"), ({"typo": 1}, "typo")],
)
def test_no_failure_has_it(arguments, cause):
    result, log = careless(URLS[1], **arguments)
    assert result["failed"] and cause in result["msg"] and "SECRET" not in json.dumps(result) + log


def test_a_url_without_a_login_is_shown():
    url = "oci://mirror.example:5000/charts/plugin@sha256:0a1b"
    result, log = careless(url, end="well")
    assert result["changes"] == [f"read {url}"] and "charts" in log


def test_the_modules_that_take_a_repository_do_not_show_it():
    with SimulatedNode() as node:
        for module, option in (("gpu_driver", "repo_url"), ("gpu_driver", "epel_package"), ("gpu_toolkit", "repo_key")):
            result = node.module(module, check_mode=True, **{option: URLS[0]})
            assert "SECRET" not in json.dumps(result), result


@pytest.mark.parametrize("url", URLS)
def test_a_steps_secrets_are_hidden_from_people_and_spoil_no_data(url):
    result, log = careless("", WITH_PARTS, steps=json.dumps({"url": url, "password": "nvidia"}))
    assert "SECRET" not in json.dumps(result) + log and "with nvidia" not in json.dumps(result) + log
    assert result["steps"]["runtimes"]["handlers"] == ["nvidia-cdi"]
