"""C4.5 by plain recursion. A row is (values, class, weight), and a feature is its categories, or None for a number."""

from dataclasses import dataclass, field
from itertools import pairwise
from math import log2, sqrt
from statistics import NormalDist

CLOSE = 1e-6


@dataclass
class Node:
    rows: list
    feature: int | None = None
    threshold: float | None = None
    children: list = field(default_factory=list)


def weight(rows):
    return sum(row[2] for row in rows)


def information(weights):
    return sum(part * log2(sum(weights) / part) for part in weights if part > 1e-12)


class C45:
    def __init__(self, rows, features, classes, min_leaf=2, confidence=0.25, prune=True, max_depth=999):
        self.all_rows, self.features, self.classes = rows, features, classes
        self.min_leaf, self.confidence, self.max_depth = min_leaf, confidence, max_depth
        self.root = self.grow(rows, 0)
        self.collapse(self.root)
        if prune:
            self.prune(self.root, rows)

    def counts(self, rows):
        return [weight([row for row in rows if row[1] == label]) for label in self.classes]

    def errors(self, rows):
        return weight(rows) - max(self.counts(rows))

    def branch(self, feature, threshold, value):
        categories = self.features[feature]
        if value is None or (categories is not None and value not in categories):
            return None
        return int(value > threshold) if categories is None else categories.index(value)

    def known_parts(self, rows, feature, threshold):
        branches = range(2 if self.features[feature] is None else len(self.features[feature]))
        return [[row for row in rows if self.branch(feature, threshold, row[0][feature]) == each] for each in branches]

    def parts(self, node, rows):
        known = self.known_parts(rows, node.feature, node.threshold)
        total, lacking = sum(map(weight, known)), [row for row in rows if row[0][node.feature] is None]
        return [part + [(*row[:2], row[2] * weight(part) / total) for row in lacking if part] for part in known]

    def gain(self, rows, parts):
        known = [row for part in parts for row in part]
        return (information(self.counts(known)) - sum(information(self.counts(part)) for part in parts)) / weight(rows)

    def offer(self, rows, feature):
        """Gain, threshold and parts, or None."""
        if self.features[feature] is not None:
            parts = self.known_parts(rows, feature, None)
            enough = sum(weight(part) > self.min_leaf - CLOSE for part in parts) >= 2
            return (self.gain(rows, parts), None, parts) if enough else None
        known = [row for row in rows if row[0][feature] is not None]
        least = max(self.min_leaf, min(25, 0.1 * weight(known) / len(self.classes)))
        best, tried = (0, None, None), 0
        for low, high in pairwise(sorted({row[0][feature] for row in known})):
            parts = self.known_parts(rows, feature, (low + high) / 2)
            if min(map(weight, parts)) > least - CLOSE:
                tried += 1
                if (gain := self.gain(rows, parts)) > best[0] + CLOSE:
                    best = (gain, (low + high) / 2, parts)
        if not tried or (gain := best[0] - log2(tried) / weight(rows)) < CLOSE:
            return None
        below = (row[0][feature] for row in self.all_rows if row[0][feature] is not None and row[0][feature] <= best[1])
        return gain, max(below), best[2]

    def grow(self, rows, depth):
        node = Node(rows)
        if weight(rows) <= 2 * self.min_leaf - CLOSE or self.errors(rows) < CLOSE or depth == self.max_depth:
            return node
        offers = {place: offer for place in range(len(self.features)) if (offer := self.offer(rows, place))}
        key_like = [each is not None and len(each) > 0.3 * len(self.all_rows) - CLOSE for each in self.features]
        gains = [offer[0] for place, offer in offers.items() if all(key_like) or not key_like[place]]
        best = 0
        for place, (gain, threshold, parts) in offers.items() if gains else ():
            sizes = [*map(weight, parts), weight(rows) - sum(map(weight, parts))]
            ratio = gain * weight(rows) / information(sizes)
            if gain >= sum(gains) / len(gains) - 1e-3 and ratio > best + CLOSE:
                best, node.feature, node.threshold = ratio, place, threshold
        if node.feature is not None:
            node.children = [self.grow(part, depth + 1) for part in self.parts(node, rows)]
        return node

    def training_errors(self, node):
        return sum(map(self.training_errors, node.children)) if node.children else self.errors(node.rows)

    def collapse(self, node):
        if self.training_errors(node) >= self.errors(node.rows) - 1e-3:
            node.children = []
        for child in node.children:
            self.collapse(child)

    def added_errors(self, n, errors):
        if errors < 1:
            none = n * (1 - self.confidence ** (1 / n))
            return none + errors * (self.added_errors(n, 1) - none)
        if errors + 0.5 >= n:
            return max(n - errors, 0)
        z, f = NormalDist().inv_cdf(1 - self.confidence), (errors + 0.5) / n
        return n * (f + z**2 / (2 * n) + z * sqrt(f / n - f**2 / n + z**2 / (4 * n**2))) / (1 + z**2 / n) - errors

    def estimate(self, node, rows):
        if node.children:
            return sum(map(self.estimate, node.children, self.parts(node, rows)))
        return self.errors(rows) + self.added_errors(weight(rows), self.errors(rows)) if rows else 0

    def prune(self, node, rows):
        node.rows = rows
        if not node.children:
            return
        for child, part in zip(node.children, self.parts(node, rows), strict=True):
            self.prune(child, part)
        heaviest = max(weight(child.rows) for child in node.children)
        largest = [child for child in node.children if weight(child.rows) > heaviest - CLOSE][-1]
        as_leaf, kept, raised = (self.estimate(each, rows) for each in (Node(rows), node, largest))
        if as_leaf < min(kept, raised) + 0.1 + CLOSE:
            node.children = []
        elif raised < kept + 0.1 + CLOSE:
            node.feature, node.threshold, node.children = largest.feature, largest.threshold, largest.children
            self.prune(node, rows)

    def probabilities(self, values, node=None):
        node = node or self.root
        if node.children:
            branch = self.branch(node.feature, node.threshold, values[node.feature])
            if branch is None:
                blend = [
                    (weight(c.rows) / weight(node.rows), self.probabilities(values, c)) for c in node.children if c.rows
                ]
                return [sum(share * chances[label] for share, chances in blend) for label in range(len(self.classes))]
            if node.children[branch].rows:
                return self.probabilities(values, node.children[branch])
        return [count / weight(node.rows) for count in self.counts(node.rows)]

    def tests(self, names, node=None, depth=0):
        """The lines of the printed tree, without the leaves' labels."""
        node = node or self.root
        for branch, child in enumerate(node.children):
            categories = self.features[node.feature]
            test = f"= {categories[branch]}" if categories else f"{'>' if branch else '<='} {node.threshold:g}"
            yield f"{'|   ' * depth}{names[node.feature]} {test}"
            yield from self.tests(names, child, depth + 1)
