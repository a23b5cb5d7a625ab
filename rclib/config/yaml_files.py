"""YAML files of `name: value` lines. YAML 1.2 refuses a repeated name, and reads 010 as ten."""

from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.events import AliasEvent

from rclib.util.errors import RclibError

MAX_BYTES = 200_000
MAX_ALIASES = 20  # aliases of aliases grow exponentially when they are written out


def read_yaml(file: Path) -> dict[str, Any]:
    """The names and values of a file. Whatever is wrong with it is an error of one line."""
    try:
        if file.stat().st_size > MAX_BYTES:
            raise RclibError(
                f"{file} is over the limit of {MAX_BYTES:,} bytes for a file of settings."
            )
        text = file.read_text(encoding="utf-8-sig")
        if text.count("*") > MAX_ALIASES and _count_aliases(text) > MAX_ALIASES:
            raise RclibError(
                f"{file} has more than {MAX_ALIASES} aliases (*name). Write some of the values out."
            )
        values = deepcopy(_parse(text)) or {}
    except UnicodeError:
        message = f"{file} cannot be read: it is not UTF-8 text. Save it as UTF-8."
        raise RclibError(message) from None
    except (YAMLError, OSError, ValueError, LookupError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        line = f", line {mark.line + 1}" if mark else ""
        cause = getattr(error, "problem", None) or str(error)
        raise RclibError(f"{file} cannot be read{line}: {' '.join(cause.split())[:200]}") from None
    if not isinstance(values, dict):
        raise RclibError(f"{file} should hold lines of the form `name: value`.")
    return {str(key): value for key, value in values.items()}


def _count_aliases(text: str) -> int:
    return sum(isinstance(event, AliasEvent) for event in YAML().parse(text))


@cache
def _parse(text: str) -> Any:
    yaml = YAML(typ="safe", pure=True)
    yaml.max_depth = 20
    # A date stays text.
    yaml.constructor.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)
    return yaml.load(text)
