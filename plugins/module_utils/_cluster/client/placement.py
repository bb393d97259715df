"""Tell whether a pod's node selector, required node affinity and tolerations let it run on a node."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from .kubectl import Object
from .objects import dig


def admits(pod_spec: Object, name: str, labels: Mapping[str, str]) -> bool:
    required = dig(pod_spec, "affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution")
    by_affinity = required is None or any(_matches(term, name, labels) for term in required["nodeSelectorTerms"])
    return by_affinity and dig(pod_spec, "nodeSelector", default={}).items() <= labels.items()


def tolerates(pod_spec: Object, taints: Sequence[Object]) -> bool:
    tolerations = pod_spec.get("tolerations", [])
    barring = (taint for taint in taints if taint["effect"] != "PreferNoSchedule")
    return all(any(_covers(each, taint) for each in tolerations) for taint in barring)


def _covers(toleration: Object, taint: Object) -> bool:
    by_value = toleration.get("operator") == "Exists" or toleration.get("value", "") == taint.get("value", "")
    return by_value and all(toleration.get(key) in (None, "", taint[key]) for key in ("key", "effect"))


def _matches(term: Object, name: str, labels: Mapping[str, str]) -> bool:
    results = [_holds(each, labels.get(each["key"])) for each in term.get("matchExpressions", [])]
    results += [_holds(each, name) for each in term.get("matchFields", [])]
    # An empty term matches no node.
    return bool(results) and all(results)


def _holds(requirement: Object, value: str | None) -> bool:
    operator, values = requirement["operator"], requirement.get("values", [])
    if operator in ("Gt", "Lt"):
        try:
            difference = int(value or "") - int(values[0])
        except ValueError:
            return False
        return difference > 0 if operator == "Gt" else difference < 0
    answers = {
        "In": value in values,
        "NotIn": value not in values,
        "Exists": value is not None,
        "DoesNotExist": value is None,
    }
    return answers[operator]
