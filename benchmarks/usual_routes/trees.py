"""Trees by scikit-learn: CART by entropy, unpruned, with words as numbers, which is quicker than one-hot columns."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
from sklearn.model_selection import StratifiedKFold
from sklearn.tree import DecisionTreeClassifier, export_text

from benchmarks.harness import THREADS
from benchmarks.usual_routes.case import Route, appended, codes, matrix, scattered, to_arrow

CLASSES, FOLDS = pa.array(["no", "yes"]), 5


def _features(case):
    return case.numbers + [word for word in case.words if word != "y"]


def _examples(case, table):
    words = (codes(table[name]) for name in _features(case) if name in case.words)
    values = np.column_stack([matrix(table, case.numbers), *words]).astype(np.float32)
    return values, (table["y"].to_pandas() == "yes").to_numpy(np.int8)


def _fit(values, labels, **options):
    return DecisionTreeClassifier(criterion="entropy", min_samples_leaf=2, random_state=0, **options).fit(
        values, labels
    )


def _chances(model, values):
    found = model.predict_proba(values)
    return found if found.shape[1] == len(CLASSES) else found * (np.arange(len(CLASSES)) == model.classes_)


def _predictions(chances):
    return {"prediction": chances.argmax(axis=1), "probability": chances.max(axis=1), "probabilities": chances}


def _named(table):
    return table.set_column(table.column_names.index("prediction"), "prediction", CLASSES.take(table["prediction"]))


def _classifying(classify):
    def run(case):
        table = case.whole()
        values, labels = _examples(case, table)
        return _named(
            scattered(table, [(own, classify(values[own], labels[own])) for own in case.groups(table).values()])
        )

    return run


def tree_classify(values, labels):
    return _predictions(_chances(_fit(values, labels), values))


def tree_cross_validate(values, labels):
    chances, folds = np.empty((len(labels), len(CLASSES))), np.empty(len(labels), int)

    def hold_out(fold, split):
        train, test = split
        chances[test], folds[test] = _chances(_fit(values[train], labels[train]), values[test]), fold

    splits = StratifiedKFold(FOLDS, shuffle=True, random_state=0).split(values, labels)
    with ThreadPoolExecutor(THREADS) as pool:  # A fit releases the GIL, which pays unless it is tiny.
        list((pool.map if values.size > 2000 else map)(hold_out, range(FOLDS), splits))
    return _predictions(chances) | {"fold": folds}


def tree_fit(case):
    table = case.fetch(case.numbers + case.words)
    values, labels = _examples(case, table)
    return [_fit(values[own], labels[own]) for own in case.groups(table).values()]


def _stored_tree(case):
    """With as many leaves as dbmine's pruned tree, since an unpruned one would be slower to use."""
    (leaves,) = case.connection.sql("SELECT leaves FROM tree").fetchall()[0]
    return _fit(*_examples(case, case.whole()), max_leaf_nodes=max(2, leaves))


def tree_predict(case, model):
    table = case.whole()
    return _named(appended(table, _predictions(_chances(model, _examples(case, table)[0]))))


def tree_importance(case, model):
    return to_arrow({"feature": pa.array(_features(case)), "importance": model.feature_importances_})


def tree_text(case, model):
    return [export_text(model, feature_names=_features(case), max_depth=model.get_depth(), show_weights=True)]


ROUTES = {
    "tree_classify": Route("`DecisionTreeClassifier`", _classifying(tree_classify)),
    "tree_fit": Route("`DecisionTreeClassifier`", tree_fit),
    "tree_predict": Route("`predict_proba`", tree_predict, _stored_tree),
    "tree_cross_validate": Route("`StratifiedKFold`, a tree for each", _classifying(tree_cross_validate)),
    "tree_importance": Route("`feature_importances_`", tree_importance, _stored_tree),
    "tree_text": Route("`export_text`", tree_text, _stored_tree),
}
