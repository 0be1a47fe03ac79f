"""YAML 1.2, as DVC reads it: `1e-4`, `5e7` and `50_000_000` are numbers."""

import re
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from laprl.settings.errors import UserError, one_line

MAX_VALUES = 1_000_000
"""With every alias expanded."""
TAG = "tag:yaml.org,2002:"


def read_yaml(text: str, name: str) -> Any:
    """Parse YAML. Keys and dates stay the text that was typed, so labels 1.1 and 1.10 differ."""
    yaml = YAML(typ="safe", pure=True)
    sizes: dict[int, int | None] = {}

    def refuse(line: int, cause: str) -> UserError:
        return UserError(f"{name}, line {line + 1}: {cause}")

    def size(node: Node) -> int:
        """Count the values that the node expands to."""
        if isinstance(node, ScalarNode):
            if node.tag == f"{TAG}timestamp":
                try:
                    yaml.constructor.construct_yaml_timestamp(node)
                except ValueError as error:
                    cause = f"{node.value} is an impossible date ({error}); put it in quotes"
                    raise refuse(node.start_mark.line, cause) from None
                node.tag = f"{TAG}str"
            return 1
        if id(node) not in sizes:
            sizes[id(node)], children = None, node.value
            if isinstance(node, MappingNode):
                node.value = [(_as_text(key), value) for key, value in node.value]
                children = [child for pair in node.value for child in pair]
            sizes[id(node)] = 1 + sum(map(size, children))
        if (total := sizes[id(node)]) is None:
            raise refuse(node.start_mark.line, f"the anchor &{node.anchor} refers to itself")
        if total > MAX_VALUES:
            raise refuse(node.start_mark.line, f"anchors expand to over {MAX_VALUES:,} values")
        return total

    if marker := re.search(r"(?m)^(<{7} |={7}\s*$|>{7} )", text):
        raise refuse(text.count("\n", 0, marker.start()), "this is a git conflict marker")
    try:
        root = yaml.compose(text)
        return root and size(root) and yaml.constructor.construct_document(root)
    except UserError:
        raise
    except RecursionError:
        raise UserError(f"{name} is nested too deeply") from None
    except (YAMLError, ValueError, LookupError, TypeError) as error:  # The last three: !!int x
        if "\xa0" in text:
            line = text.count("\n", 0, text.index("\xa0"))
            raise refuse(line, "a no-break space is no YAML space") from None
        cause = one_line(getattr(error, "problem", error))[:120]
        mark = getattr(error, "problem_mark", None)
        raise refuse(mark.line, cause) if mark else UserError(f"{name}: {cause}") from None


def _as_text(key: Node) -> Node:
    if isinstance(key, ScalarNode) and key.tag != f"{TAG}merge":
        return ScalarNode(f"{TAG}str", key.value, key.start_mark, key.end_mark)
    return key
