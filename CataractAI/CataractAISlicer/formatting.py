"""Format numbers, scores and criteria for the overlay and the panels."""

from CataractAILib.domain.summary import ScoreEstimate

_SHORT_TITLES = {
    "4": "Corneal entry",
    "5": "Side port, viscoelastic",
    "6": "Starting the flap",
    "7": "Completing the circle",
    "14": "Wound neutrality",
    "15": "Eye kept central",
    "16": "Tissue handling",
    "17": "Spatial awareness",
}


def format_number(value: float) -> str:
    """Format `value` as an integer from 10 upward, and with two significant digits below that."""
    return f"{value:.0f}" if abs(value) >= 10 else f"{round(value, 3):.2g}"


def get_short_title(criterion_number: str, title: str) -> str:
    """Return the criterion's short title, or `title` if it has none."""
    return _SHORT_TITLES.get(criterion_number, title)


def format_score(estimate: ScoreEstimate) -> str:
    """Format the score with its interval."""
    if estimate["score"] is None:
        return "withheld"
    return f"{estimate['score']}  ({estimate['low']}–{estimate['high']})"


def format_count(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def capitalize_first_letter(text: str) -> str:
    return text[:1].upper() + text[1:]
