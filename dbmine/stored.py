"""Models as JSON. Users can edit what they store, so all of it is checked before a kernel sees it."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, get_args

import numpy as np

from dbmine.errors import MiningError, show
from dbmine.features.selection import Feature, FeatureType

FORMAT = 1
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
Model = TypeVar("Model")


def dump(kind: str, content: dict[str, Any]) -> str:
    return json.dumps({"format": FORMAT, "kind": kind, **content}, allow_nan=False, separators=(",", ":"))


def load(text: str, kinds: tuple[str, ...], build: Callable[[dict[str, Any]], Model]) -> Model:
    with _reporting_damage():
        content = json.loads(text)
        expect(isinstance(content, dict), "it is not a JSON object")
        if _SURROGATE.search(text):  # JSON can spell half of a pair, which is no text, not even for a message.
            json.dumps(content, ensure_ascii=False).encode()
        if content["format"] != FORMAT:
            expect(content["format"] > FORMAT, "its format is unknown")
            raise MiningError(
                f"the model has format {content['format']}, and this dbmine reads {FORMAT}. Upgrade dbmine."
            )
        if content["kind"] not in kinds:
            wanted = " or ".join(map(show, kinds))
            raise MiningError(f"it takes a {wanted} model, but this is a {show(content['kind'])} model.")
        return build(content)


@contextmanager
def _reporting_damage() -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, ValueError, OverflowError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise MiningError(f"the model is damaged: {cause}. Fit it again.") from None


def expect(holds: Any, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)


def numbers(values: Any, name: str, shape: tuple[int, ...], *, whole: bool = False) -> np.ndarray:
    array = np.array(values, np.float64)
    expect(array.shape == shape and np.isfinite(array).all(), f"{name} should hold finite numbers of shape {shape}")
    if whole:
        expect(((array == np.floor(array)) & (abs(array) < 2**31)).all(), f"{name} should hold whole numbers")
        return array.astype(np.int32)
    return array


def texts(values: Any, name: str) -> tuple[str, ...]:
    is_text = isinstance(values, list) and all(isinstance(value, str) for value in values)
    expect(is_text and len(set(values)) == len(values), f"{name} should be a list of distinct strings")
    return tuple(values)


def feature(content: Any) -> Feature:
    (name,), kind = texts([content["name"]], "a feature's name"), content["type"]
    expect(kind in get_args(FeatureType), f"{show(kind)} is no type of feature")
    return Feature(name, kind, texts(content["categories"], "categories") if Feature(name, kind).is_labelled else ())
