"""Classifies the tools of one frame, from the network's probabilities and the tools' co-occurrence in real surgery."""

import numpy as np

from CataractAILib.core.constants import OTHER_TOOL, TOOL_NAMES

_OTHER_INDEX = TOOL_NAMES.index(OTHER_TOOL)
_MIN_CLASS_PROBABILITY = 0.4
# A spatula looks like a cannula. But in the Cataract-1K labels a thin tool alone is a cannula ten times in eleven,
# and one beside a handpiece is a spatula.
_ODDS_OF_OTHER_ALONE = 0.3
_ODDS_OF_OTHER_BESIDE_OTHER = 3.0


def compute_class_probabilities(logits: np.ndarray) -> np.ndarray:
    """Return the softmax of (classes, pixels) `logits`, averaged over the pixels."""
    odds = np.exp(logits - logits.max(axis=0))
    return np.asarray((odds / odds.sum(axis=0)).mean(axis=1))


def classify_tools(class_probabilities: list[np.ndarray]) -> list[tuple[str, float]]:
    """Return each tool's name and the probability of its most likely class."""
    is_other = [probabilities.argmax() == _OTHER_INDEX for probabilities in class_probabilities]
    names = []
    for probabilities, is_itself_other in zip(class_probabilities, is_other, strict=True):
        odds = probabilities.copy()
        if len(class_probabilities) == 1:
            odds[_OTHER_INDEX] *= _ODDS_OF_OTHER_ALONE
        elif sum(is_other) > is_itself_other:
            odds[_OTHER_INDEX] *= _ODDS_OF_OTHER_BESIDE_OTHER
        probability = float(odds.max() / odds.sum())
        names.append(
            (TOOL_NAMES[int(odds.argmax())] if probability >= _MIN_CLASS_PROBABILITY else OTHER_TOOL, probability)
        )
    return names
