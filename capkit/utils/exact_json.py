"""JSON that gives a user's tuples, and keys that are not text, back as they were."""

import json
from typing import Any


def dumps(value: Any) -> str:
    return json.dumps(_tagged(value))


def loads(text: str) -> Any:
    return json.loads(text, object_hook=_untagged)


def without_nan(value: Any) -> Any:
    """NaN is not JSON, so it becomes None."""
    return json.loads(json.dumps(value), parse_constant=lambda _: None)


def _tagged(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_tagged, value))
    if isinstance(value, tuple):
        return {"__tuple__": _tagged(list(value))}
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {key: _tagged(item) for key, item in value.items()}
    if isinstance(value, dict):
        return {"__dict__": _tagged(list(map(list, value.items())))}
    return value


def _untagged(found: dict[str, Any]) -> Any:
    if "__tuple__" in found:
        return tuple(found["__tuple__"])
    return dict(found["__dict__"]) if "__dict__" in found else found
