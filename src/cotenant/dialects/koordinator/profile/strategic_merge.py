"""Kubernetes' strategic merge patch, for pods. The inputs are left as they are."""

from collections.abc import Mapping
from typing import Any

from cotenant.model.errors import BadValueError, quoted

# Lists that merge item by item, with the field that identifies an item. Any other list is replaced whole.
_MERGE_KEYS = {
    "containers": "name",
    "initContainers": "name",
    "ephemeralContainers": "name",
    "env": "name",
    "ports": "containerPort",
    "volumeMounts": "mountPath",
    "volumeDevices": "devicePath",
    "volumes": "name",
    "imagePullSecrets": "name",
    "hostAliases": "ip",
    "topologySpreadConstraints": "topologyKey",
    "schedulingGates": "name",
    "resourceClaims": "name",
    "ownerReferences": "uid",
}
_SETS = ("finalizers",)
_REMOVE_FROM = "$deleteFromPrimitiveList/"
_ORDER_OF = "$setElementOrder/"


def strategic_merge(original: Mapping[str, Any], patch: Mapping[str, Any]) -> dict[str, Any]:
    directive = patch.get("$patch")
    if directive not in (None, "replace", "delete"):
        raise BadValueError(f"$patch is {quoted(directive)}; use replace or delete")
    if directive == "delete":
        return {}
    merged = {} if directive else dict(original)
    for field, value in patch.items():
        if field.startswith("$"):
            continue
        if value is None:
            merged.pop(field, None)
        else:
            merged[field] = _merged_value(field, merged.get(field), value)
    for field, value in patch.items():
        if field.startswith("$") and field != "$patch":
            _obey(field, value, merged, original)
    return merged


def _merged_value(field: str, original: Any, patch: Any) -> Any:
    if original is not None and _shape(original) != _shape(patch):
        raise BadValueError(f"{quoted(field)} must be {_shape(original)}, not {_shape(patch)}")
    if isinstance(patch, Mapping):
        return strategic_merge(original or {}, patch)
    if isinstance(patch, list) and field in _MERGE_KEYS:
        return _merged_items(field, original or [], patch)
    if isinstance(patch, list) and field in _SETS:
        kept = original or []
        return _ordered(field, kept + [item for item in patch if item not in kept], patch, kept)
    return patch


def _shape(value: Any) -> str:
    return "an object" if isinstance(value, Mapping) else "a list" if isinstance(value, list) else "a single value"


def _merged_items(field: str, original: list[Any], patch: list[Any]) -> list[Any]:
    replace_all = {"$patch": "replace"}
    changes = [item for item in patch if item != replace_all]
    items = [] if replace_all in patch else list(original)
    for change in changes:
        identity = _identity(field, change)
        places = [place for place, item in enumerate(items) if _identity(field, item) == identity]
        if change.get("$patch") == "delete":
            items = [item for place, item in enumerate(items) if place not in places]
        elif places:
            items[places[0]] = strategic_merge(items[places[0]], change)
        else:
            items.append(strategic_merge({}, change))
    return _ordered(field, items, changes, original)


def _identity(field: str, item: Any) -> Any:
    key = _MERGE_KEYS.get(field)
    if key and not (isinstance(item, Mapping) and key in item):
        raise BadValueError(f"each item of {field} needs a {key}")
    return item[key] if key else item


def _ordered(field: str, items: list[Any], order: list[Any], original: list[Any]) -> list[Any]:
    """Named items take the given order, and go before any other that was not already ahead of them.

    Order matters: init containers run in it, and a variable may refer to an earlier one.
    """
    wanted, before = ([_identity(field, item) for item in each] for each in (order, original))
    named = [item for item in items if _identity(field, item) in wanted]
    others = [item for item in items if _identity(field, item) not in wanted]
    result = []
    for item in sorted(named, key=lambda item: wanted.index(_identity(field, item))):
        ahead = before[: before.index(_identity(field, item))] if _identity(field, item) in before else []
        while others and _identity(field, others[0]) in ahead:
            result.append(others.pop(0))
        result.append(item)
    return result + others


def _obey(directive: str, argument: Any, merged: dict[str, Any], original: Mapping[str, Any]) -> None:
    if not (directive == "$retainKeys" or directive.startswith((_REMOVE_FROM, _ORDER_OF))):
        raise BadValueError(f"{quoted(directive)} is not a directive of strategic merge patches")
    if not isinstance(argument, list):
        raise BadValueError(f"{quoted(directive)} must be a list")
    field = directive.partition("/")[2]
    if directive == "$retainKeys":
        for dropped in [key for key in merged if key not in argument]:
            del merged[dropped]
    elif isinstance(items := merged.get(field), list):
        if directive.startswith(_REMOVE_FROM):
            merged[field] = [item for item in items if item not in argument]
        else:
            merged[field] = _ordered(field, items, argument, original.get(field) or [])
