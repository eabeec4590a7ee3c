"""Signs of previous surgery: a sutured graft or radial keratotomy, a drainage tube and a pterygium.

No pretrained model is trained on these, so they measure how detection generalizes to unfamiliar structures.
"""

import numpy as np
from numpy.random import Generator

from CataractAITraining.simulator.rendering.canvas import RgbaCanvas
from CataractAITraining.simulator.rendering.patterns import BLACK, WHITE, create_arc, to_unit_vector
from CataractAITraining.simulator.rendering.sclera import BLOOD_COLORS

_SCAR_COLOR = (215, 215, 210)


def paint_scars(rng: Generator, eye: RgbaCanvas) -> None:
    if rng.random() < 0.5:
        radius = rng.uniform(3.7, 4.2)
        eye.draw([create_arc(np.zeros(2), radius, 0, 2 * np.pi)], _SCAR_COLOR, 0.6, 0.08, line_mm=0.3)
        eye.draw(_sample_radial_lines(rng, 16, radius - 0.8, radius + 0.8), BLACK, 0.9, line_mm=0.06)
    else:
        eye.draw(_sample_radial_lines(rng, 8, rng.uniform(1.5, 2.2), 5.5), _SCAR_COLOR, 0.6, 0.03, line_mm=0.16)

    angle = rng.uniform(0, 2 * np.pi)
    tube = [np.outer([rng.uniform(2.5, 4), 6.2], to_unit_vector(angle))]
    eye.draw(tube, WHITE, 0.45, 0.03, line_mm=0.64)
    eye.draw(tube, BLACK, 0.25, 0.03, line_mm=0.3)

    angle += rng.uniform(1.5, 4.5)
    pterygium = to_unit_vector(angle + np.array([-0.1, 0.1, 0.4, -0.4])) * np.array([[4.2], [4.2], [10], [10]])
    eye.draw([pterygium], (225, 175, 160), 0.75, 0.2)
    eye.draw(
        [np.array([to_unit_vector(angle) * 4.5, to_unit_vector(angle + side) * 10]) for side in (-0.3, 0, 0.3)],
        BLOOD_COLORS[0],
        0.6,
        0.04,
        0.1,
    )


def _sample_radial_lines(rng: Generator, count: int, inner_mm: float, outer_mm: float) -> list[np.ndarray]:
    angles = rng.uniform(0, 7) + np.arange(count) * 2 * np.pi / count + rng.normal(0, 0.04, count)
    return [np.outer([inner_mm, outer_mm], to_unit_vector(angle)) for angle in angles]
