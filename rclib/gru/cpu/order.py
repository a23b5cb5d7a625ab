"""The order in which one direction of a recurrent layer reads a padded batch."""

from typing import NamedTuple

import numpy as np

from rclib.gru.cpu.jit import allocating

Array = np.ndarray


class Order(NamedTuple):
    """The sequences come longest first, so those still running at any step are the first few.

    Step s reads tokens starts[s] .. starts[s + 1] - 1, of N. A *position* is a place in the
    flattened batch [B * T].
    """

    starts: Array  # [steps + 1]
    positions: Array  # [N] of each token
    padding: Array  # the other positions of these sequences
    rows: Array  # [U] the rows of x that the tokens read, each once
    slots: Array  # [N] which of those each token reads


@allocating
def reading_order(
    sequences: Array, lengths: Array, rows: Array, row_count: int, is_reversed: bool
) -> Order:
    """For some of the sequences of a batch, whose tokens read `rows` [B, T] of a matrix x."""
    T = rows.shape[1]
    starts = np.zeros(lengths[sequences[0]] + 1, np.int64)
    positions = np.empty(len(sequences) * T, np.int64)
    count = 0
    for step in range(len(starts) - 1):
        for sequence in sequences:
            if step < lengths[sequence]:
                place = lengths[sequence] - 1 - step if is_reversed else step
                positions[count] = sequence * T + place
                count += 1
        starts[step + 1] = count
    N = count
    for sequence in sequences:
        for place in range(lengths[sequence], T):
            positions[count] = sequence * T + place
            count += 1

    read = np.empty(N, np.int64)
    every_row = rows.reshape(-1)
    for token in range(N):
        read[token] = every_row[positions[token]]
    used, slots = distinct(read, row_count)
    return Order(starts, positions[:N], positions[N:], used, slots)


@allocating
def distinct(values: Array, limit: int) -> tuple[Array, Array]:
    """The distinct values as they first occur, and each value's place among those.

    The values run from 0 to limit - 1.
    """
    place_of = np.zeros(limit, np.int32)  # counting from 1
    found = np.empty(len(values), np.int64)
    places = np.empty(len(values), np.int64)
    count = 0
    for i in range(len(values)):
        value = values[i]
        if not 0 <= value < limit:
            raise IndexError("an id is outside the table")
        if place_of[value] == 0:
            found[count] = value
            count += 1
            place_of[value] = count
        places[i] = place_of[value] - 1
    return found[:count], places
