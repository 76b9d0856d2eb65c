"""A row's nearest others so far."""

import numpy as np

from dbmine.compute.jit import helper
from dbmine.distances.metric import TOLERANCE, tie_key

Array = np.ndarray
NO_KEY = np.iinfo(np.int64).max


@helper
def offer(keys: Array, found: Array, distances: Array, other: int, distance: float) -> float:
    """Keep it if it is among the nearest. Gives the distance beyond which none can be. Ties go to the earlier row."""
    place, key = len(keys), tie_key(distance)
    while place and (key, other) < (keys[place - 1], np.int64(found[place - 1])):
        if place < len(keys):
            keys[place], found[place], distances[place] = keys[place - 1], found[place - 1], distances[place - 1]
        place -= 1
    if place < len(keys):
        keys[place], found[place], distances[place] = key, other, distance
    return distances[len(keys) - 1] * (1 + 100 * TOLERANCE)
