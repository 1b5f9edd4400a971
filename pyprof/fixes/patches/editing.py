"""Turns the changes that patches stand for into code to paste, made from the user's own lines."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import singledispatchmethod
from itertools import count

from pyprof.fixes.patches import syntax
from pyprof.fixes.patches.arguments import set_arguments
from pyprof.fixes.patches.changes import (
    Change,
    DeleteCall,
    Enclose,
    FollowWith,
    InsertBefore,
    ReplaceCall,
    SetArguments,
    Site,
)
from pyprof.fixes.patches.text import Text
from pyprof.model.patch_outcomes import Edit

_MODULES_USED = re.compile(r"\b(torch\.utils\.checkpoint|torch|functools|types)\.")


def edits_of(changes: Iterable[Change]) -> list[Edit]:
    files: dict[str, _Rewrite] = {}
    in_words: list[Edit] = []
    for change in changes:
        site = change.site
        if site.file not in files:
            files[site.file] = _Rewrite(site)
        rewrite = files[site.file]
        if not (site.call and rewrite.add(change, site.call)):
            in_words.append(Edit(site.file, site.line, rewrite.text.line(site.line), change.words, False))
    edits = [edit for rewrite in files.values() for edit in rewrite.finish()]
    return sorted([*edits, *dict.fromkeys(in_words)], key=lambda edit: (edit.file, edit.line))


def paste(source: str, edits: Iterable[Edit]) -> str:
    """A file's text after these edits of it. Those that are only words are left out."""
    lines = source.split("\n")
    for edit in sorted((edit for edit in edits if edit.can_paste), key=lambda edit: -edit.line):
        lines[edit.line - 1 : edit.line + edit.old.count("\n")] = edit.new.split("\n") if edit.new else []
    return "\n".join(lines)


class _Rewrite:
    """Gathers one file's changes first, since several may be of one call, or of calls inside each other."""

    def __init__(self, site: Site) -> None:
        self.text = Text(site.file, site.source)
        self._by_call: dict[ast.Call, list[Change]] = defaultdict(list)
        self._before: dict[ast.stmt, list[str]] = defaultdict(list)
        self._after: dict[ast.stmt, list[str]] = defaultdict(list)
        self._deleted: list[ast.stmt] = []
        self._new_code: list[str] = []
        self._preludes: list[str] = []
        self._new_names: set[tuple[ast.stmt, str]] = set()

    def add(self, change: Change, call: ast.Call) -> bool:
        """False if no code can be made for it."""
        if can_make := self._can_make(change, call):
            self._by_call[call].append(change)
        return can_make

    @singledispatchmethod
    def _can_make(self, change: Change, call: ast.Call) -> bool:
        return isinstance(change, SetArguments)

    @_can_make.register
    def _(self, change: ReplaceCall, call: ast.Call) -> bool:
        return "{owner}" not in change.template or isinstance(call.func, ast.Attribute)

    @_can_make.register
    def _(self, change: DeleteCall, call: ast.Call) -> bool:
        return isinstance(syntax.parent_of(call), ast.Expr)

    @_can_make.register
    def _(self, change: InsertBefore, call: ast.Call) -> bool:
        return not syntax.is_elif(_statement_for(change, call))

    @_can_make.register
    def _(self, change: FollowWith, call: ast.Call) -> bool:
        is_block = "\n" in change.template
        return syntax.can_move_up(call) and (
            not is_block or self.text.has_its_lines(syntax.statement_of(call))
        )

    @_can_make.register
    def _(self, change: Enclose, call: ast.Call) -> bool:
        return not change.afterwards or self._can_have_a_block(call)

    def _can_have_a_block(self, call: ast.Call) -> bool:
        return syntax.can_move_up(call) and self.text.has_its_lines(syntax.statement_of(call))

    def finish(self) -> list[Edit]:
        if not self._by_call:
            return []
        # In the order in which they run, which puts inner calls first.
        calls = sorted(self._by_call, key=self.text.end)
        self._tree: ast.Module = [*syntax.ancestors(calls[0])][-1]
        for call in calls:
            self._change(call, self._by_call[call])
        self._delete()
        self._add_imports(calls[0])
        for statement in dict.fromkeys([*self._before, *self._after]):
            self._surround(statement)
        return self.text.edits()

    def _change(self, call: ast.Call, changes: list[Change]) -> None:
        if settings := [change for change in changes if isinstance(change, SetArguments)]:
            values = {name: code for change in settings for name, code in change.values.items()}
            set_arguments(self.text, call, values, settings[0].parameters)
        for change in changes:
            if isinstance(change, ReplaceCall):
                self._replace(call, change)
            elif isinstance(change, DeleteCall):
                self._deleted.append(syntax.statement_of(call))
            elif isinstance(change, InsertBefore):
                self._new_code.append(change.code)
                self._before[_statement_for(change, call)].append(change.code)
        if followers := [change for change in changes if isinstance(change, FollowWith)]:
            self._follow(call, followers)
        if enclosures := [change for change in changes if isinstance(change, Enclose)]:
            self._enclose(call, enclosures)

    def _replace(self, call: ast.Call, change: ReplaceCall) -> None:
        text = self.text
        owner = text.current(call.func.value) if isinstance(call.func, ast.Attribute) else ""
        arguments = text.between(text.source.index("(", text.end(call.func)) + 1, text.end(call) - 1)
        if "{owner}." in change.template:  # The owner may be in brackets, or on lines of its own.
            assert isinstance(call.func, ast.Attribute)
            owner = text.between(text.start(call), text.source.rindex(".", 0, text.end(call.func)))
        text.replace(call, change.template.format(call=text.current(call), owner=owner, arguments=arguments))
        self._new_code.append(change.template)
        if change.prelude:
            self._preludes.append(change.prelude)
        if change.next_statement:
            self._after[syntax.statement_of(call)].append(change.next_statement)

    def _follow(self, call: ast.Call, changes: list[FollowWith]) -> None:
        statement, made = syntax.statement_of(call), syntax.with_chained_methods(call)
        parts = (site.call for change in changes for site in change.finished_at if site.call)
        target, code = syntax.target_of(made), self._after[syntax.last_with(statement, parts)]
        if syntax.is_super_call(call):
            name = "self"
        elif isinstance(target, (ast.Name, ast.Attribute, ast.Subscript)):
            name = self.text.original(target)
        else:
            name, code = self._new_name(changes[0].name, statement), self._before[statement]
            code.append(f"{name} = {self._alone(made)}")
            self.text.replace(made, name)
        code += [change.template.replace("{0}", name) for change in changes]
        self._new_code += [change.template for change in changes]

    def _enclose(self, call: ast.Call, changes: list[Enclose]) -> None:
        text, statement = self.text, syntax.statement_of(call)
        contexts = list(dict.fromkeys(change.context for change in changes))
        method = max(change.method for change in changes)
        afterwards = max((change.afterwards for change in changes), key=len)
        self._new_code += contexts
        if not self._can_have_a_block(call):  # Both of torch's context managers are decorators too.
            function = text.current(call.func)
            for context in contexts:
                function = f"{context}({function})"
            text.replace(call.func, function)
            text.replace(call, text.current(call) + method)
            return
        header, target = f"with {', '.join(contexts)}:\n", syntax.target_of(call)
        stays = syntax.parent_of(call) is statement and not isinstance(statement, ast.AugAssign)
        if stays and (isinstance(target, ast.Name) or not afterwards):
            text.replace(call, text.current(call) + method)
            block = header + self._indented(self._relative(statement), statement)
            text.replace(statement, self._at(statement, block))
            name, code = target.id if isinstance(target, ast.Name) else "", self._after[statement]
        else:
            name, code = self._new_name("output", statement), self._before[statement]
            code.append(header + self._indented(f"{name} = {self._alone(call)}{method}", statement))
            text.replace(call, name)
        if afterwards:
            code.append(afterwards.replace("{0}", name))

    def _relative(self, node: ast.AST) -> str:
        """Its code, with its later lines indented as if its first were not."""
        return self.text.current(node).replace("\n" + self.text.indentation(node), "\n")

    def _alone(self, expression: ast.expr) -> str:
        """Its code for a statement of its own, where no outer brackets hold its lines together."""
        code = self._relative(expression)
        try:
            ast.parse(code, mode="eval")
        except SyntaxError:
            return f"({code})"
        return code

    def _indented(self, code: str, statement: ast.stmt) -> str:
        step = "\t" if "\t" in self.text.indentation(statement) else "    "
        return step + code.replace("\n", "\n" + step)

    def _at(self, statement: ast.stmt, code: str) -> str:
        return code.replace("\n", "\n" + self.text.indentation(statement))

    def _new_name(self, wanted: str, statement: ast.stmt) -> str:
        used = {node.id for node in ast.walk(self._tree) if isinstance(node, ast.Name)}
        names = (wanted if number == 1 else f"{wanted}_{number}" for number in count(1))
        name = next(name for name in names if name not in used and (statement, name) not in self._new_names)
        self._new_names.add((statement, name))
        return name

    def _delete(self) -> None:
        text = self.text
        for statement in self._deleted:  # It grows by the conditions that are left with nothing to do.
            block, above = syntax.block_of(statement), syntax.parent_of(statement)
            is_emptied = statement is block[-1] and all(each in self._deleted for each in block)
            if is_emptied and _is_plain_condition(above):
                self._deleted.append(above)
            elif is_emptied or not text.has_its_lines(statement):
                text.replace(statement, "pass")
            else:
                text.replace_between(
                    text.line_start(statement.lineno), text.line_end(statement.end_lineno or 0), ""
                )

    def _add_imports(self, first_call: ast.Call) -> None:
        first_use = [*syntax.ancestors(first_call)][-2]
        earlier = self._tree.body[: self._tree.body.index(first_use)]
        imports = [each for each in earlier if isinstance(each, (ast.Import, ast.ImportFrom))]
        names = [alias for each in imports if isinstance(each, ast.Import) for alias in each.names]
        plain = {alias.name for alias in names if not alias.asname}
        imported = plain | {name.partition(".")[0] for name in plain}
        needed = set(_MODULES_USED.findall("\n".join([*self._new_code, *self._preludes])))
        lines = [*(f"import {name}" for name in sorted(needed - imported)), *self._preludes]
        if imports:
            self._after[imports[-1]][:0] = lines
        else:
            self._before[first_use][:0] = lines

    def _surround(self, statement: ast.stmt) -> None:
        text = self.text
        before, after = (list(dict.fromkeys(code[statement])) for code in (self._before, self._after))
        if before:
            joint = "\n" if text.starts_its_line(statement) else "; "
            first = min([statement, *getattr(statement, "decorator_list", ())], key=text.start)
            at = (
                text.start(statement) if first is statement else text.source.rindex("@", 0, text.start(first))
            )
            text.insert(at, self._at(statement, joint.join([*before, ""])))
        if after and text.has_its_lines(statement):
            text.insert(
                text.line_end(statement.end_lineno or 0), self._at(statement, "\n".join(["", *after]))
            )
        elif after:
            text.insert(text.end(statement), "; ".join(["", *after]))


def _statement_for(change: InsertBefore, call: ast.Call) -> ast.stmt:
    loop = syntax.outermost_loop(call) if change.outside_loops else None
    return loop or syntax.statement_of(call)


def _is_plain_condition(statement: ast.stmt) -> bool:
    """Whether it is an `if` with no other branch, whose test does nothing."""
    return (
        isinstance(statement, ast.If)
        and not (statement.orelse or syntax.is_elif(statement))
        and not any(isinstance(node, (ast.Call, ast.NamedExpr)) for node in ast.walk(statement.test))
    )
