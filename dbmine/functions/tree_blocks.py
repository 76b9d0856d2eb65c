"""The examples of a table that is in blocks, and their tree. This imports kernels, so import it on first use."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from dbmine.compute.workers import Workers
from dbmine.errors import MiningError
from dbmine.features.encoding import seen_codes
from dbmine.features.keys import MISSING
from dbmine.features.slabs import read_matrix, vocabulary
from dbmine.functions.tree_training import Training, wrong_weight
from dbmine.passes.blocks import LABEL, VALUES, Block, Blocks, added, union
from dbmine.trees.fitting import as_tree
from dbmine.trees.in_passes import WEIGHT, grow_in_passes
from dbmine.trees.model import Tree

Array = np.ndarray


def fit_blocks(training: Training, blocks: Blocks) -> tuple[Tree | None, int, int]:
    """The tree, if there are examples, and the numbers of rows used and skipped."""
    rows, targets = len(blocks), vocabulary(blocks, "target")
    features = read_matrix(blocks, training.selection, {"target": targets}, [WEIGHT] * bool(training.weight))
    used, weights = blocks.update(added, _keep_examples, len(targets), training.weight and training.weight.name)
    if not used:
        return training.without_examples(rows)
    blocks.shape, seen = (used, len(features)), np.flatnonzero(weights)
    labels, target = training.classes_of(seen, targets)
    counts = np.bincount(labels, weights[seen], len(target.classes))
    factors = training.class_factors(counts, target.classes) / min(1.0, counts.sum() / used)
    categories = {}
    for place, (column, feature) in enumerate(zip(training.selection.columns, features, strict=True)):
        if used < rows and column.kind == "text" and feature.type == "category":
            categories[place] = codes = blocks.fold(union, seen_codes, place)
            features[place] = replace(feature, categories=tuple(feature.categories[code] for code in codes.tolist()))
    label_of_code = np.zeros(len(targets), np.uint16)
    label_of_code[seen] = labels
    blocks.update(added, _renumber, label_of_code, factors, categories)
    grown = grow_in_passes(blocks, features, counts * factors, training.settings)
    return as_tree(grown, training.settings.algorithm, target, features), used, rows - used


def _keep_examples(block: Block, _: Workers, target_count: int, weight: str | None) -> tuple[int, Array]:
    is_usable = block["target"] != MISSING
    if weight:
        if wrong := wrong_weight(block[WEIGHT], weight):
            raise MiningError(wrong[1])
        is_usable &= block[WEIGHT] > 0
    if not is_usable.all():
        block.keep_rows(np.flatnonzero(is_usable))
    weights = np.bincount(block["target"], block[WEIGHT] if weight else None, target_count)
    return int(np.count_nonzero(is_usable)), weights.astype(float)


def _renumber(block: Block, _: Workers, label_of_code: Array, factors: Array, categories: Mapping[int, Array]) -> None:
    block[LABEL] = labels = label_of_code[block.pop("target")]
    block[WEIGHT] = factors[labels] * (block.pop(WEIGHT) if WEIGHT in block else 1)
    if categories:
        values = block.own(VALUES)
        for place, seen in categories.items():
            own = values[:, place]
            own[own == own] = seen.searchsorted(own[own == own])
        block[VALUES] = values
