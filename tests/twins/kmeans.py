import numpy as np


def lloyd(points, centres, max_iter=10_000):
    """Labels from 1 by falling size, centres, distances and iterations. It assumes no tie."""
    labels, iterations = None, 0
    while True:
        squares = ((points[:, None] - centres[None]) ** 2).sum(axis=2)
        previous, labels = labels, squares.argmin(axis=1)
        if iterations == max_iter:
            break
        iterations += 1
        if np.array_equal(labels, previous):
            break
        empty = sorted(set(range(len(centres))) - set(labels))
        labels[np.argsort(-squares.min(axis=1))[: len(empty)]] = empty
        centres = np.array([points[labels == centre].mean(axis=0) for centre in range(len(centres))])
    order = sorted(range(len(centres)), key=lambda centre: (-(labels == centre).sum(), *centres[centre]))
    return np.argsort(order)[labels] + 1, centres[order], np.sqrt(squares.min(axis=1)), iterations
