"""Gives a model the formulas that its reading gathered, and the columns that those read."""

from dataclasses import replace

import numpy as np

from recourse_engine.model.building import Built, cell_table, features_of, finished
from recourse_engine.model.combining import summed
from recourse_engine.model.inputs import REFUSED, NumberInput
from recourse_engine.model.model import Model
from recourse_engine.model.readers.pipelines.formulas import Book, as_guard
from recourse_engine.words import joined


def with_formulas(built: Built, book: Book) -> Built:
    if used := [name for name in built.model.inputs if name in book.formulas]:
        built = summed([built, _guards(book, used)], [1.0, 1.0])
    derived = {name: book.formulas[name] for name in built.model.inputs if name in book.formulas}
    curves = {k: x for k, x in book.curves.items() if any(k in text for text in derived.values())}
    hows = {step: how for how in sorted(book.notes) for step in book.notes[how]}
    notes = (
        f"{joined(steps)} {'were' if steps[1:] else 'was'} {how}"
        for how in book.notes
        if (steps := [step for step in hows if hows[step] == how])
    )
    model = replace(
        built.model,
        derived=derived,
        curves=curves,
        sources={name: book.sources[name] for name in derived if name not in book.named},
        error=len(curves) * book.error * 10,
        reading_note=built.model.reading_note or "; ".join(notes),
    )
    return replace(built, model=model)


def _guards(book: Book, used: list[str]) -> Built:
    """Tables of zeros, which make each source an input, with its levels and what is refused."""
    sources = {source for name in used for source in book.sources[name]}
    guards = [
        guard
        for guard in map(as_guard, book.guards)
        if guard.column in sources
        or (guard.column in book.formulas and _refuses_some(guard, book, sources))
    ]
    features = features_of(guards, {})
    terms = tuple(cell_table(at, np.zeros(x.cell_count)) for at, x in enumerate(features))
    return finished(Model(tuple(features), terms, 0.0, "identity"), guards, True)


def _refuses_some(guard: object, book: Book, sources: set[str]) -> bool:
    assert isinstance(guard, NumberInput)
    values = guard.at_cells(features_of([guard], {})[0])
    return sources >= {*book.sources[guard.column]} and bool((values == REFUSED).any())
