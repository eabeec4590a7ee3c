from dataclasses import replace

import pytest
import timm
import torch
from safetensors.torch import save_file

from CataractAILib.errors import InputError
from CataractAITraining.forecasting.pixels.model.encoders import find_weights
from CataractAITraining.forecasting.pixels.model.temporal import TEMPORAL_ENCODERS
from CataractAITraining.forecasting.pixels.model.x3d import X3dM
from CataractAITraining.forecasting.pixels.study.plan import STUDY_PRESETS
from CataractAITraining.forecasting.pixels.training.run import create_network

pytestmark = pytest.mark.slow

SNIPPETS = torch.randint(256, (2, 3, 32, 32, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("name", TEMPORAL_ENCODERS)
def test_temporal_encoder_is_causal_with_a_full_receptive_field(name):
    torch.manual_seed(0)
    features = torch.randn(1, 10, 6, requires_grad=True)
    steps = TEMPORAL_ENCODERS[name](6, 16, 10).eval()(features)
    for step in (4, 9):
        (gradient,) = torch.autograd.grad(steps[0, step, 0], features, retain_graph=True)
        assert (gradient[0].abs().sum(dim=1) > 0).tolist() == [index <= step for index in range(10)]


@pytest.mark.parametrize("encoder", ["test_efficientnet", "test_vit", "x3d_m"])
def test_every_kind_of_encoder_gives_five_horizons_and_learns(tiny_settings, encoder):
    network = create_network(replace(tiny_settings, encoder=encoder, encoder_stage=None, image_size=32), None).train()
    probabilities = network(SNIPPETS)
    probabilities.sum().backward()
    assert probabilities.shape == (2, 5, 5)
    assert next(network.parameters()).grad.abs().sum() > 0


def test_x3d_m_has_its_published_size():
    kinetics_classifier = 2048 * 400 + 400
    assert sum(parameter.numel() for parameter in X3dM().parameters()) + kinetics_classifier == pytest.approx(
        3.79e6, abs=5e3
    )


@pytest.mark.parametrize(("strategy", "distinct_count"), [("sequential", 5), ("sequential_blind", 1)])
def test_output_depends_on_the_horizon_unless_blind(tiny_settings, strategy, distinct_count):
    network = create_network(replace(tiny_settings, strategy=strategy, image_size=32), None).eval()
    assert len(network(SNIPPETS)[0, :, 0].round(decimals=6).unique()) == distinct_count


def test_timm_knows_every_encoder_of_the_full_study():
    assert all(timm.get_pretrained_cfg(name) for name, *_ in STUDY_PRESETS["full"].encoders if name != "x3d_m")


def test_local_weights_are_loaded_and_mismatched_ones_rejected(tiny_settings, tmp_path):
    weights = timm.create_model("test_resnet").state_dict()
    save_file(weights, tmp_path / "test_resnet.safetensors")
    path = find_weights("test_resnet", str(tmp_path))
    assert torch.equal(create_network(tiny_settings, path).encoder.network.conv1[0].weight, weights["conv1.0.weight"])
    with pytest.raises(InputError, match="weights for this encoder"):
        create_network(replace(tiny_settings, encoder="test_efficientnet"), path)


def test_weights_are_downloaded_only_on_request():
    with pytest.raises(InputError, match="--weights download"):
        find_weights("test_resnet", "cached")
    with pytest.raises(InputError, match="name of a timm model"):
        find_weights("resnet19", "cached")
