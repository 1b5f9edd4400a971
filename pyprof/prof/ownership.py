"""Giving each call's cost to the kernels that did its work, so that nothing is charged twice."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from pyprof.model.dispatch import repeats
from pyprof.model.signature import Signature
from pyprof.prof.cost import Cost, Part
from pyprof.prof.evaluation import Failure, Priced, evaluate
from pyprof.prof.formulas import formula_for
from pyprof.prof.formulas.engines.forms import family_of
from pyprof.prof.kernels.names import describe
from pyprof.prof.kernels.roles import gradient_roles, multipliers
from pyprof.prof.ops.binding import op_name
from pyprof.prof.ops.call import Context
from pyprof.prof.user_formulas import UserFormulas

# In these ops one kernel does the matrix products, and any others are helpers such as transposes.
PRODUCT_CATEGORIES = ("gemm", "conv", "attention", "rnn")
# These ops mainly move data. Arithmetic in the ops inside them is on indices, and is not part of their FLOPs.
_MOVERS = ("index", "sort", "copy", "random", "pooling")
_ROLE_WORDS = {
    "main": "the work",
    "dgrad": "the data gradient",
    "wgrad": "the weight gradient",
    "up": "the experts' first product",
    "down": "the experts' second product",
    "vector": "the steps beside the products, such as a bias",
    "setup": "the zeroing or copying of the result",
}


@dataclass(frozen=True, slots=True)
class Launch:
    """The parts of one row of work that pricing needs."""

    ops: tuple[Signature, ...]  # outermost first
    shared: int  # how many of those calls it has in common with the row before it
    kind: str
    kernel: str | None  # None for a cpu row
    weight: int  # its duration, summed over every run of these same rows
    around: Context  # what the neighbouring calls show


@dataclass(slots=True)
class Charge:
    """What one row is charged, and for which of the calls around it."""

    depth: int
    outcome: Priced | Failure
    flops: int = 0
    bytes: int = 0
    helper: bool = True
    multiplies: bool = False  # it does the main work, and not only a bias or the like
    inner_flops: int = 0  # what calls inside this one are charged
    remark: str = ""  # why this row's share is what it is


@dataclass(slots=True, eq=False)
class _Node:
    """A call, with its rows and what the calls inside it have been charged."""

    chain: tuple[Signature, ...]
    parent: "_Node | None"
    rows: list[int] = field(default_factory=list)  # its own, then those that no inner call could take
    launches_itself: bool = False
    products: int = 0  # the FLOPs of inner matrix ops
    steps: int = 0  # the FLOPs of other inner ops
    bytes: int = 0


def charge(launches: Sequence[Launch], user: UserFormulas) -> list[Charge]:
    """A charge for each launch. They lie under one outermost call, in launch order.

    A row belongs to the innermost call that can be priced, or to the outermost that the user prices.
    A call is charged only what the priced calls inside it leave over.
    """
    charges: dict[int, Charge] = {}
    for node in reversed(_calls(launches, user)):
        unowned = _settle(node, launches, user, charges) if node.rows else []
        if parent := node.parent:
            parent.rows += unowned
            parent.products += node.products
            parent.steps += node.steps
            parent.bytes += node.bytes
    return [charges[row] for row in range(len(launches))]


def _settle(
    node: _Node, launches: Sequence[Launch], user: UserFormulas, charges: dict[int, Charge]
) -> list[int]:
    """Charge the node's rows. Returns those that an enclosing call may still take."""
    rows, signature, depth = sorted(node.rows), node.chain[-1], len(node.chain) - 1
    own = [launches[row] for row in rows]
    kernels = tuple(launch.kernel for launch in own if launch.kernel is not None)
    outcome = evaluate(
        signature, own[-1].around._replace(kernels=kernels, enclosing=node.chain[-2::-1]), user
    )
    if isinstance(outcome, Failure):
        for row in rows:
            if row not in charges or _says_more(outcome, charges[row].outcome):
                charges[row] = Charge(depth, outcome, helper=False)
        # A tensor subclass can run anything beneath an ATen op, so a custom op's work is not that op's.
        is_custom = "::" in op_name(signature) and not _serves_an_engine(node, outcome, kernels)
        called_again = depth > 0 and repeats(node.chain[-2], signature)  # as under vmap or autocast
        return [] if is_custom or called_again or outcome.is_final else rows
    parts = _left_over(outcome.cost, node)
    inner_flops = outcome.cost.flops - sum(part.flops for part in parts)
    shares = [Charge(depth, outcome, inner_flops=inner_flops) for _ in rows]
    _share_out(outcome, parts, own, shares)
    charges.update(zip(rows, shares, strict=True))
    flops = sum(share.flops for share in shares)
    if outcome.cost.category in PRODUCT_CATEGORIES:
        node.products += flops
    else:
        node.steps += flops
    node.bytes += sum(share.bytes for share in shares)
    return []


def _serves_an_engine(node: _Node, outcome: Failure, kernels: tuple[str, ...]) -> bool:
    """Whether an unknown op does the work of an inference engine's op around it, going by its kernels' names."""
    around = (formula_for(op.op) for op in node.chain[-2::-1] if family_of(op.op))
    formula = next(around, None) if outcome.reason == "no-formula" else None
    if formula is None:
        return False
    return {describe(kernel).category for kernel in kernels} == {formula.category}


def _says_more(outer: Failure, inner: Priced | Failure) -> bool:
    """Whether the outer call's failure is the better explanation of why a row is unpriced."""
    if not isinstance(inner, Failure):
        return False
    return outer.is_final or (outer.worth_a_warning and not inner.worth_a_warning)


def _calls(launches: Sequence[Launch], user: UserFormulas) -> list[_Node]:
    """Every call around the launches, each before those inside it."""
    nodes: list[_Node] = []
    path: list[_Node] = []
    for row, launch in enumerate(launches):
        length = _owning_calls(launch.ops, user)
        del path[min(launch.shared, length) :]
        while len(path) < length:
            nodes.append(_Node(launch.ops[: len(path) + 1], path[-1] if path else None))
            path.append(nodes[-1])
        path[-1].rows.append(row)
        path[-1].launches_itself = True
    return nodes


def _owning_calls(ops: tuple[Signature, ...], user: UserFormulas) -> int:
    """How many of the nested calls can own the row. A call with a user's formula owns everything inside it."""
    first = next((depth for depth, op in enumerate(ops) if op_name(op) in user), len(ops) - 1)
    if first + 1 < len(ops) and repeats(ops[first], ops[first + 1]):
        return 1 + max(depth for depth, op in enumerate(ops) if op.op == ops[first].op)
    return first + 1


def _left_over(cost: Cost, node: _Node) -> list[Part]:
    """The parts of the call's cost, less the work that the calls inside it have already been charged."""
    if cost.own_kernels:
        return list(cost.parts)
    flops, moved = sum(part.flops for part in cost.parts), sum(part.bytes for part in cost.parts)
    parts = [*cost.parts, Part("main", cost.flops - flops, cost.bytes - moved)]
    if cost.category in PRODUCT_CATEGORIES:
        done = {"vector": node.steps, "other": node.products}
    elif cost.category in _MOVERS:
        done = {"vector": 0, "other": 0}
    else:
        done = {"vector": 0, "other": node.steps + node.products}
    # An op with kernels of its own moves its operands itself, whatever the ops inside it moved.
    moved = 0 if node.launches_itself else node.bytes
    left = []
    for part in parts:
        kind = "vector" if part.role == "vector" else "other"
        flops_done, bytes_done = min(part.flops, done[kind]), min(part.bytes, moved)
        done[kind], moved = done[kind] - flops_done, moved - bytes_done
        finished = 0 < flops_done == part.flops and (
            cost.category in PRODUCT_CATEGORIES or not node.launches_itself
        )
        if not finished and (part.flops or part.bytes or not cost.parts):
            left.append(Part(part.role, part.flops - flops_done, part.bytes - bytes_done))
    return left


def _share_out(priced: Priced, parts: list[Part], launches: list[Launch], shares: list[Charge]) -> None:
    owed: dict[tuple[int, ...], list[Part]] = defaultdict(list)
    for part in parts:
        owed[part.kernels or _workers(part.role, priced.cost, launches)].append(part)
    # If no kernel did the setup, a memset or a copy did, and that row already has the bytes.
    if any(part.flops for part in owed.pop((), ()) if part.role != "vector"):
        priced.call.note("only its helper kernels were recorded, so its FLOPs are left out", doubtful=True)
    for places, due in owed.items():
        weights = [launches[place].weight for place in places]
        flops = _split(sum(part.flops for part in due), weights)
        moved = _split(sum(part.bytes for part in due), weights)
        roles = [part.role for part in due]
        for place, flops_share, bytes_share in zip(places, flops, moved, strict=True):
            share = shares[place]
            share.flops += flops_share
            share.bytes += bytes_share
            share.helper = False
            share.multiplies |= set(roles) != {"vector"}
            share.remark = _remark(roles if len(owed) > 1 else ["main"], len(places))


def _remark(roles: list[str], workers: int) -> str:
    work = " and ".join(dict.fromkeys(_ROLE_WORDS[role] for role in roles))
    if workers == 1:
        return f"it does {work}"
    return f"it is one of {workers} that do {work}, which is shared in proportion to their times"


def _workers(role: str, cost: Cost, launches: list[Launch]) -> tuple[int, ...]:
    """The indices of the rows that do one part of a call's work."""
    everyone = tuple(range(len(launches)))
    if launches[0].kernel is None:
        return everyone
    infos = [describe(launch.kernel or "") for launch in launches]
    workers = tuple(place for place in everyone if not infos[place].helper)
    arithmetic = tuple(place for place in workers if infos[place].category != "copy")
    if cost.category in PRODUCT_CATEGORIES:
        main = tuple(multipliers(infos))
    else:
        main = (workers if cost.category == "copy" else arithmetic or workers) or everyone
    others = [place for place in everyone if place not in main]
    if role == "setup":
        return tuple(
            place for place in others if infos[place].role == "fill" or infos[place].category == "copy"
        )
    if role == "vector":
        return tuple(place for place in others if place in arithmetic) or main
    if role == "main":
        return main
    roles = gradient_roles(infos, [part.role for part in cost.parts if part.role != "vector"])
    return tuple(place for place in main if roles[place] == role) or main


def _split(total: int, weights: list[int]) -> list[int]:
    """Whole shares in proportion to the weights, which sum to the total."""
    weights = [max(1, weight) for weight in weights]
    whole, shares, done, given = sum(weights), [], 0, 0
    for weight in weights:
        done += weight
        shares.append(total * done // whole - given)
        given += shares[-1]
    return shares
