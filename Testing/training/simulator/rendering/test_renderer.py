from dataclasses import replace

import numpy as np
import pytest

from CataractAILib.core.constants import SIX_TOOLS
from CataractAITraining.simulator.rendering.camera import OrthographicCamera
from CataractAITraining.simulator.rendering.render_style import RENDER_STYLE_KINDS, create_render_style
from CataractAITraining.simulator.rendering.renderer import Renderer
from CataractAITraining.simulator.rendering.truth import compute_true_record
from CataractAITraining.simulator.scene import Scene, ToolPose

CAMERA = OrthographicCamera(320, 240, 14)
SCENE = Scene(0.0, None, np.array([1.0, -0.5, 0.0]), (0.0, 0.0), pupil_radius_mm=3.6)


def compute_bounds(mask):
    rows, columns = np.nonzero(mask)
    return columns.min(), rows.min(), columns.max() + 1, rows.max() + 1


@pytest.fixture(scope="module")
def clean_renderer():
    return Renderer(create_render_style("clean", 1), CAMERA)


@pytest.mark.parametrize("kind", RENDER_STYLE_KINDS)
def test_seed_determines_the_image(kind):
    first, again, other = (Renderer(create_render_style(kind, seed), CAMERA).render(SCENE) for seed in (1, 1, 2))
    assert first.shape == (240, 320, 3)
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("name", SIX_TOOLS)
def test_a_tools_true_box_is_where_it_is_drawn(clean_renderer, name):
    scene = replace(SCENE, tools=(ToolPose(name, np.array([0.5, 1.0, 0.0]), np.array([0.3, 0.88, 0.37]), 0.5),))
    change = np.abs(clean_renderer.render(scene).astype(int) - clean_renderer.render(SCENE)).max(axis=2)
    assert compute_bounds(change > 45) == pytest.approx(compute_true_record(scene, CAMERA, 0).tools[0].box, abs=6)


def test_the_true_lens_is_the_red_disc_which_fades_as_the_eye_tilts(clean_renderer):
    def compute_red_mask(scene):
        rgb = clean_renderer.render(scene).astype(int)
        return (rgb[..., 0] > 150) & (rgb[..., 0] > 1.7 * rgb[..., 1]) & (rgb[..., 2] < 70)

    x0, y0, x1, y1 = (round(side) for side in compute_true_record(SCENE, CAMERA, 0).lens.box)
    lens_region = compute_red_mask(SCENE)[y0 - 15 : y1 + 15, x0 - 15 : x1 + 15]
    assert compute_bounds(lens_region) == pytest.approx((15, 15, x1 - x0 + 15, y1 - y0 + 15), abs=2)
    assert compute_red_mask(replace(SCENE, tilt_deg=(20.0, 0.0))).sum() < lens_region.sum() / 10


def test_ground_truth_omits_objects_outside_the_frame():
    distant_tool = ToolPose("cystotome", np.array([0.0, 30.0, 0.0]), np.array([0.0, 1.0, 0.0]))
    record = compute_true_record(replace(SCENE, eye_center_mm=np.array([40.0, 0, 0]), tools=(distant_tool,)), CAMERA, 0)
    assert (record.lens, record.eye, record.tools) == (None, None, ())
