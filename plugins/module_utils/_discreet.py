"""An AnsibleModule that never shows the login or query of a URL in its arguments. Private to this collection.

`no_log` cannot do that: it would hide every harmless URL too, and it changes the data that a module returns.
"""

from __future__ import annotations

import traceback
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

from ._core import secrets

# These parts of a result are for people. The others are data, such as the Helm values that a role writes to a file.
SHOWN = ("msg", "reason", "changes", "diff", "pending", "notes")
# Each of these holds further results by name.
PARTS = ("steps", "runtimes")


class DiscreetModule(AnsibleModule):
    params: dict[str, Any]
    _of_parts: frozenset[str] = frozenset()
    """These secrets are hidden only from people. As `no_log` values they would change the data of every other part."""

    def hide(self, value: Any) -> Any:
        """Return the value without the secrets of the URLs in the arguments."""
        known = self._url_secrets()
        return _mapped(value, lambda text: secrets.without(text, known)) if known else value

    def validate_part(self, name: str, spec: dict[str, Any], values: dict[str, Any]) -> dict[str, Any]:
        """Return the arguments of a part of this module's work, and from now on hide their secrets."""
        checked = ArgumentSpecValidator(spec).validate(values)
        params = dict(checked.validated_parameters)
        whole = {str(params[key]) for key, option in spec.items() if option.get("no_log") and params.get(key)}
        self._of_parts |= whole | _found(params)
        if checked.error_messages:
            self.fail_json(f"The settings for the step {name} are wrong: {checked.errors.msg}", refused=True)
        return params

    def log(self, msg: str, log_args: dict[str, Any] | None = None) -> None:
        """Write to the node's log. Ansible calls this with the arguments before the module starts."""
        if log_args and self._url_secrets():
            log_args = {key: secrets.REMOVED if _found(self.params.get(key)) else log_args[key] for key in log_args}
            msg = "Invoked with " + " ".join(f"{key}={value}" for key, value in log_args.items())
        super().log(self.hide(msg), log_args)

    def exit_json(self, **result: Any) -> NoReturn:
        super().exit_json(**self._finished(result))

    def fail_json(self, msg: str, **result: Any) -> NoReturn:
        super().fail_json(**self._finished({"msg": msg, **result}))

    def fail_for_bug(self, error: Exception) -> None:
        """Fail if the error's text could show a secret. Otherwise return, and leave the error to Ansible."""
        if self._url_secrets():
            trace = self.hide(traceback.format_exc())
            self.fail_json(f"Module failed: {type(error).__name__}: {error}", exception=trace)

    def _url_secrets(self) -> set[str]:
        """Return those of the options without `no_log`. Ansible finds the others only while they are whole."""
        return set(self._of_parts) | _found(
            [value for key, value in self.params.items() if not self.argument_spec.get(key, {}).get("no_log")]
        )

    def _for_people(self, result: Mapping[str, Any]) -> dict[str, Any]:
        shown = {key: self.hide(value) if key in SHOWN else value for key, value in result.items()}
        for key in PARTS:
            if isinstance(result.get(key), Mapping):
                shown[key] = {name: self._for_people(part) for name, part in result[key].items()}
        return shown

    def _finished(self, result: dict[str, Any]) -> dict[str, Any]:
        """Return the result as it may be shown, and prepare the arguments, which Ansible adds as `invocation`."""
        shown = self._for_people(result)
        if "diff" in shown:
            # The node's files may have logins of their own.
            shown["diff"] = _mapped(shown["diff"], lambda text: secrets.without(text, secrets.of_urls(text)))
        self.params = _mapped(self.params, lambda text: secrets.REMOVED if secrets.of_urls(text) else text)
        return shown


def _found(value: Any) -> set[str]:
    known: set[str] = set()
    _mapped(value, lambda text: known.update(secrets.of_urls(text)))
    return known


def _mapped(value: Any, change: Callable[[str], Any]) -> Any:
    """Return the value with each of its strings changed."""
    if isinstance(value, Mapping):
        return {key: _mapped(each, change) for key, each in value.items()}
    if isinstance(value, (list, tuple)):
        return [_mapped(each, change) for each in value]
    return change(value) if isinstance(value, str) else value
