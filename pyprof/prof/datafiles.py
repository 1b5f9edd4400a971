"""Reading YAML: the files that ship with the package, and the user's."""

from collections import Counter
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import yaml

# libyaml recurses on the C stack, so deep nesting would crash the process. Our files need four levels.
_DEEPEST_NESTING = 20
_Data = TypeVar("_Data")


def load_data(name: str, form: type[_Data]) -> _Data:
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    return msgspec.convert(yaml.load((Path(__file__).parent / name).read_bytes(), loader), form)


def parse_yaml(data: bytes, numeric_keys: Collection[str], spelt: Callable[[str], str] = str) -> Any:
    """Parse a user's file. Each key is `spelt` anew. Values under `numeric_keys` become numbers, and all others
    stay text.

    YAML's own rules would turn the name `4090` into a number, and leave the rate `1e3` as text.
    """

    class Loader(getattr(yaml, "CBaseLoader", yaml.BaseLoader)):  # type: ignore[misc]
        def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[str, Any]:
            mapping = {spelt(key): value for key, value in super().construct_mapping(node, deep).items()}
            if len(mapping) < len(node.value):
                [(key, _)] = Counter(spelt(key.value) for key, _ in node.value).most_common(1)
                raise yaml.MarkedYAMLError(problem=f"`{key}` is given twice", problem_mark=node.start_mark)
            for key in mapping.keys() & numeric_keys:
                with suppress(TypeError, ValueError):
                    mapping[key] = float(mapping[key])
            return mapping

    depth = 0
    for event in yaml.parse(data, Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        if depth > _DEEPEST_NESTING:
            raise yaml.MarkedYAMLError(problem="it is nested too deeply")
    return yaml.load(data, Loader)
