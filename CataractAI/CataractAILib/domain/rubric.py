"""Grading rubrics, which are JSON files of levels and criteria."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from CataractAILib.core.constants import STEPS
from CataractAILib.core.files import read_versioned_json
from CataractAILib.core.resources import get_resource_path
from CataractAILib.errors import InputError

RUBRIC_FORMAT = 1


@dataclass(frozen=True)
class Criterion:
    """One graded item of a rubric."""

    number: str
    title: str
    steps: tuple[str, ...] = ()  # empty for a criterion about the whole trial
    tools: tuple[str, ...] = ()
    measurements: tuple[str, ...] = ()  # the metrics that are most relevant to it
    descriptions: dict[int, str] = field(default_factory=dict)  # score -> what a grader observes


@dataclass(frozen=True)
class Rubric:
    """A grading scale and its criteria."""

    name: str
    levels: dict[int, str]  # score -> its name, lowest first
    criteria: tuple[Criterion, ...]
    usual_shares: tuple[float, ...]  # the prior frequency of each level, used until a site has its own grades

    def get_criterion(self, number: str | int) -> Criterion:
        return next(criterion for criterion in self.criteria if criterion.number == str(number))

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON form, which `from_dict` reads."""
        return vars(self) | {"format": RUBRIC_FORMAT, "criteria": [vars(criterion) for criterion in self.criteria]}

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "Rubric":
        """Build a rubric from its JSON form. Inconsistent content raises `ValueError`."""
        levels = _sort_by_score(data["levels"])
        criteria = tuple(
            Criterion(
                str(item["number"]),
                item["title"],
                tuple(item.get("steps", ())),
                tuple(item.get("tools", ())),
                tuple(item.get("measurements", ())),
                _sort_by_score(item.get("descriptions", {})),
            )
            for item in data["criteria"]
        )
        prior_weights = tuple(map(float, data.get("usual_shares") or [1.0] * len(levels)))
        if len(levels) < 2 or list(levels) != list(range(min(levels), max(levels) + 1)):
            raise ValueError(f"levels must be two or more consecutive integers, not {list(levels)}")
        if len(prior_weights) != len(levels) or min(prior_weights) <= 0:
            raise ValueError(f"usual_shares must be {len(levels)} positive numbers, one per level, not {prior_weights}")
        if not criteria or len({criterion.number for criterion in criteria}) < len(criteria):
            raise ValueError("criteria must not be empty, and each needs a unique number")
        if unknown_steps := {step for criterion in criteria for step in criterion.steps} - set(STEPS):
            raise ValueError(f"{min(unknown_steps)} is not a step; the steps are {', '.join(STEPS)}")
        return cls(data["name"], levels, criteria, prior_weights)


def _sort_by_score(texts: dict[str, str]) -> dict[int, str]:
    return dict(sorted((int(score), text) for score, text in texts.items()))


def load_rubric(path: Path | None = None) -> Rubric:
    """Load the rubric at `path`, or the bundled ICO-OSCAR:SICS rubric."""
    path = path or get_resource_path("Rubrics", "ico-oscar-sics.json")
    try:
        return Rubric.from_dict(read_versioned_json(path, RUBRIC_FORMAT))
    except KeyError as error:
        raise InputError(f"{path}: the rubric has no {error}") from error
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(f"{path}: not a usable rubric ({error})") from error
