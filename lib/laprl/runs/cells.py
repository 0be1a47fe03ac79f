"""The cells that a person has run at the keyboard, reduced to those that still have an effect.

A kernel's history says exactly what made a run, but it grows with every edit. Leaving out what was
replaced since, and what only looked at a run, gives the same list after a restart as before it.
"""

import dis
import sys
from contextlib import suppress
from types import CodeType
from typing import NamedTuple


class Cell(NamedTuple):
    source: str
    binds: set[str]
    reads: set[str]
    """The names that it reads before it has bound them."""
    calls_on: set[str]
    """The names that its functions will read when they are called."""
    mutates: bool
    """Whether it assigns to an attribute or an item."""


def history() -> list[str]:
    """Return the cells that this kernel has run, in order. The last is running now."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return [source for source in shell.history_manager.input_hist_parsed if source] if shell else []


def in_effect(sources: list[str]) -> list[str]:
    """Return the cells that the last one, which starts a run, may depend on."""
    cells = []
    for source in sources:
        with suppress(SyntaxError):  # Such a cell did nothing.
            cells.append(_examine(source))
    return [cell.source for cell in _without_replaced(_without_looks(cells))]


def _without_looks(cells: list[Cell]) -> list[Cell]:
    """Drop cells that read what an earlier run made, and bind nothing that other cells use."""
    kept, made, used = [], set[str](), set[str]()
    for cell in cells:
        if "Run" in cell.reads:
            made |= cell.binds
        elif cell.reads & made and not cell.binds & used - made:
            made |= cell.binds
            continue
        kept.append(cell)
        used |= cell.reads | cell.calls_on
    return kept


def _without_replaced(cells: list[Cell]) -> list[Cell]:
    """Drop cells whose names were all bound again before any remaining cell read them."""
    kept, rebound = list[Cell](), set[str]()
    for cell in reversed(cells):
        repeated = any(cell.source == later.source for later in kept)
        if cell.binds <= rebound and (repeated or (cell.binds and not cell.mutates)):
            continue
        kept.append(cell)
        rebound = (rebound | cell.binds) - cell.reads
    return kept[::-1]


def _examine(source: str) -> Cell:
    code = compile(source, "cell", "exec")
    binds, reads, mutates = set[str](), set[str](), False
    for step in dis.get_instructions(code):
        if step.opname == "STORE_NAME":
            binds.add(step.argval)
        elif step.opname == "LOAD_NAME" and step.argval not in binds:
            reads.add(step.argval)
        mutates |= step.opname in ("STORE_ATTR", "STORE_SUBSCR", "STORE_SLICE", "DELETE_SUBSCR")
    return Cell(source, binds, reads, _globals(code), mutates)


def _globals(code: CodeType) -> set[str]:
    own = {step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"}
    return own.union(*(_globals(inner) for inner in code.co_consts if isinstance(inner, CodeType)))
