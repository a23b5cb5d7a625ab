"""YAML files of `name: value` lines, read as their authors meant them."""

import re
from pathlib import Path
from typing import Any

import yaml

from rclib.errors import RclibError

MAX_BYTES = 200_000
MAX_DEPTH = 20
MAX_EXPANDED = 1_000_000  # characters and items, once every alias is written out


class _Loader(yaml.SafeLoader):
    """Refuses a repeated name and a runaway structure before anything is built. Digits are decimal; dates are text."""

    def __init__(self, text: bytes) -> None:
        super().__init__(text)
        self.depth = 0
        self.sizes: dict[int, int] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        mark, is_alias = self.peek_event().start_mark, self.check_event(yaml.AliasEvent)
        if self.depth == MAX_DEPTH:
            raise yaml.MarkedYAMLError(problem=f"it is nested more than {MAX_DEPTH} deep", problem_mark=mark)
        self.depth += 1
        node = super().compose_node(parent, index)
        self.depth -= 1
        if not is_alias:
            self.sizes[id(node)] = 1 + self._size(node)
        if self.sizes.get(id(node), MAX_EXPANDED) >= MAX_EXPANDED:  # one with no size yet contains itself
            raise yaml.MarkedYAMLError(problem="its aliases (*name) repeat too much", problem_mark=mark)
        return node

    def _size(self, node: Any) -> int:
        if isinstance(node, yaml.ScalarNode):
            return len(node.value)
        if isinstance(node, yaml.SequenceNode):
            return sum(self.sizes[id(item)] + 10 for item in node.value)
        lines: dict[str, int] = {}
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in lines:
                    problem = f"`{key.value[:60]}` is set again, after line {lines[key.value]}. Keep one of the two"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                lines[key.value] = key.start_mark.line + 1
        return sum(self.sizes[id(item)] + 10 for pair in node.value for item in pair)

    def number(self, node: Any) -> int | float | str:
        """YAML 1.1 reads 010 in base 8, and 1:30 in base 60."""
        if ":" in node.value:
            return str(node.value)
        if re.fullmatch("[-+]?[0-9_]+", node.value) and node.tag.endswith("int"):
            return int(node.value.replace("_", ""))
        return self.construct_yaml_int(node) if node.tag.endswith("int") else self.construct_yaml_float(node)


_Loader.add_implicit_resolver("tag:yaml.org,2002:int", re.compile("[-+]?0[0-9]+$"), list("-+0"))  # 08 and 09 too
_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.number)
_Loader.add_constructor("tag:yaml.org,2002:float", _Loader.number)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", _Loader.construct_yaml_str)


def read_yaml(file: Path) -> dict[str, Any]:
    """The names and values of a file. Whatever is wrong with it is an error of one line."""
    try:
        with file.open("rb") as stream:
            text = stream.read(MAX_BYTES + 1)
        if len(text) > MAX_BYTES:
            raise RclibError(f"{file} is over the limit of {MAX_BYTES:,} bytes for a file of settings.")
        values = yaml.load(text, _Loader) or {}
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        cause = ", ".join(filter(None, [error.context, error.problem]))
        raise RclibError(f"{file} cannot be read{line}: {' '.join(cause.split())}.") from None
    except yaml.reader.ReaderError:
        raise RclibError(f"{file} cannot be read: it is not UTF-8 text. Save it as UTF-8.") from None
    except (OSError, ValueError, LookupError) as error:  # the last two from a value that does not suit its tag
        raise RclibError(f"{file} cannot be read: {str(error)[:200]}") from None
    if not isinstance(values, dict):
        raise RclibError(f"{file} should hold lines of the form `name: value`.")
    return {str(key): value for key, value in values.items()}
