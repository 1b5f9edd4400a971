"""Reads the Python code that Inductor generates to call its kernels, for what each call reads and writes."""

import ast
import re
from dataclasses import dataclass, field

_RUNS_THE_GRAPH = re.compile(r"call|partition_\d+")
_LIBRARY_CALL = re.compile(r"extern_kernels\.(?:bias_)?(\w+)|(?:torch\.ops\.\w+|aten)\.(\w+)(?:\.\w+)?")
_GENERATED_CALL = re.compile(r"cpp_\w+|\w+\.run")
_CONVERTS = re.compile(
    r"(cpp|triton_poi)_fused(?!\w*_sum)\w*_(to_copy|convert_element_type|convolution)[\w.]*"
)
_BUFFER = re.compile(r"buf\d+")


@dataclass(eq=False)
class Site:
    """One call of a kernel."""

    lines: range
    op: str | None  # ATen's name for a library's kernel; None for a generated one
    tensors: list[str]
    inputs: list[str]  # the graph's inputs among its tensors, or cast into them
    converts: bool  # it only makes one tensor from one other, in another dtype or layout
    outputs: list[int] = field(default_factory=list)  # the places of the graph's outputs that it computes


class Wrapper:
    """`sites` are the calls, in the order in which they run."""

    def __init__(self, source: str) -> None:
        self.inputs: list[str] = []
        self.given_outputs: list[int] = []  # the places of those that are not None
        self.sites: list[Site] = []
        self._writers: dict[str, Site] = {}
        statements = [
            (node, function.name == "call")
            for function in ast.walk(ast.parse(source))
            if isinstance(function, ast.FunctionDef) and _RUNS_THE_GRAPH.fullmatch(function.name)
            for node in ast.walk(function)
            if isinstance(node, (ast.Assign, ast.Expr, ast.Return))
        ]
        for statement, is_outermost in statements:
            if is_outermost and isinstance(statement, ast.Assign) and ast.unparse(statement.value) == "args":
                self.inputs = _names_in(statement.targets[0])
        self._input_in = {name: name for name in self.inputs}  # by the tensor that holds it, or a cast of it
        lines = source.splitlines()
        for statement, is_outermost in sorted(statements, key=lambda pair: pair[0].lineno):
            if not isinstance(statement, ast.Return):
                self._read(statement, reuses_memory=lines[statement.lineno - 1].endswith("# reuse"))
            elif is_outermost and isinstance(statement.value, ast.Tuple):
                self._note_outputs(statement.value.elts)

    def _read(self, statement: ast.Assign | ast.Expr, reuses_memory: bool) -> None:
        value = statement.value
        targets = self._tensors(statement.targets[0]) if isinstance(statement, ast.Assign) else []
        function = ast.unparse(value.func) if isinstance(value, ast.Call) else ""
        library, tensors = _LIBRARY_CALL.fullmatch(function), self._tensors(value)
        if library or _GENERATED_CALL.fullmatch(function):
            self._add(
                Site(
                    lines=range(statement.lineno, (statement.end_lineno or statement.lineno) + 1),
                    op=(library[1] or library[2]) if library else None,
                    tensors=tensors + targets,
                    inputs=[self._input_in[name] for name in tensors if name in self._input_in],
                    converts=len(tensors) == 2 and bool(_CONVERTS.fullmatch(function)),
                )
            )
        elif len(tensors) == len(targets) == 1 and not reuses_memory:  # a view, or one of several results
            if tensors[0] in self._writers:
                self._writers[targets[0]] = self._writers[tensors[0]]
            if tensors[0] in self._input_in:
                self._input_in[targets[0]] = self._input_in[tensors[0]]

    def _note_outputs(self, returned: list[ast.expr]) -> None:
        self.given_outputs = [place for place, value in enumerate(returned) if ast.unparse(value) != "None"]
        for place, value in enumerate(returned):
            site = next((self._writers.get(name) for name in self._tensors(value)), None)
            if site and site.converts and (source := self._writers.get(site.tensors[0])):
                source.outputs.append(place)  # Under autocast, a gradient is cast on its way out.
            if site:
                site.outputs.append(place)

    def _add(self, site: Site) -> None:
        self.sites.append(site)
        # Each value has a name of its own, so the first call that mentions a buffer writes it.
        written = [name for name in site.tensors if name not in self._writers and _BUFFER.fullmatch(name)]
        self._writers.update(dict.fromkeys(written, site))
        if site.converts and site.inputs and written:
            self._input_in[written[0]] = site.inputs[0]

    def _tensors(self, expression: ast.expr) -> list[str]:
        return [name for name in _names_in(expression) if name in self._input_in or _BUFFER.fullmatch(name)]


def _names_in(expression: ast.expr) -> list[str]:
    names = (node for node in ast.walk(expression) if isinstance(node, ast.Name))
    return [node.id for node in sorted(names, key=lambda node: (node.lineno, node.col_offset))]
