"""The runs that make up each of the paper's tables, at the paper's sizes or at small ones."""

from dataclasses import dataclass, replace
from typing import get_args

from CataractAILib.core.constants import HORIZONS_S, RISK_CLASSES
from CataractAILib.forecasting.pixel_view import CropMode
from CataractAITraining.forecasting.pixels.settings import (
    EFFICIENTNET_B0,
    FULL,
    SMALL,
    X3D_M,
    Alignment,
    PixelSettings,
    Pretext,
    Protocol,
    Temporal,
)

TABLES = {
    "table3": "Spatial and temporal encoders",
    "table4": "Snippet length and stride",
    "table5": "The main model, by class",
    "table6": "Homogenisation and feature alignment",
    "table7": "Pretraining, then CORAL",
    "figure7": "Horizon strategies",
}


@dataclass(frozen=True)
class TargetView:
    """A preprocessing of the target domain's videos."""

    crop: CropMode
    mask: bool = True
    match_histogram: bool = False

    @property
    def name(self) -> str:
        return f"{self.crop} crop" + ", mask" * self.mask + ", histogram matching" * self.match_histogram


@dataclass(frozen=True)
class Measurement:
    """One model, evaluated on one set of videos at one horizon."""

    settings: PixelSettings
    dataset: TargetView | str  # the target domain with this preprocessing, or the name of a source split
    horizon: int = 1

    @property
    def name(self) -> str:
        return self.dataset if isinstance(self.dataset, str) else self.dataset.name


@dataclass(frozen=True)
class StudyRow:
    """One row of one of the study's tables."""

    table: str
    title: str
    measurement: Measurement
    reference: Measurement | None = None  # the baseline of the paired tests
    classes: tuple[str, ...] = ("any",)


@dataclass(frozen=True)
class StudyPreset:
    """The settings of the main and the transfer experiments, and the variants to compare."""

    main: PixelSettings
    transfer: PixelSettings
    encoders: tuple[tuple[str, int | None, int, tuple[Temporal, ...]], ...]  # name, stage, size, temporal encoders
    snippets: tuple[tuple[int, int], ...]  # length, stride


_ALL_TEMPORAL: tuple[Temporal, ...] = get_args(Temporal)
_INCEPTION_RESNET = "inception_resnet_v2.tf_in1k"
_PAPER_SIZES = {
    "resnet50.a1_in1k": (224, 600),
    _INCEPTION_RESNET: (299, 600),
    EFFICIENTNET_B0: (224, 600),
    "tf_efficientnet_b7.ns_jft_in1k": (600,),
    "inception_v3.tf_in1k": (299, 600),
    "vit_base_patch16_224.augreg2_in21k_ft_in1k": (224,),
    "vit_base_patch16_384.augreg_in21k_ft_in1k": (384,),
}
STUDY_PRESETS = {
    "full": StudyPreset(
        FULL,
        replace(FULL, encoder=_INCEPTION_RESNET, image_size=299),
        (
            *((name, None, size, _ALL_TEMPORAL) for name, sizes in _PAPER_SIZES.items() for size in sizes),
            (X3D_M, None, 224, ("lstm",)),
        ),
        ((1, 1), (5, 2), (10, 1), (5, 6), (10, 3), (30, 1), (10, 6), (30, 2), (60, 1)),
    ),
    "small": StudyPreset(
        SMALL,
        SMALL,
        (
            (SMALL.encoder, SMALL.encoder_stage, SMALL.image_size, _ALL_TEMPORAL),
            (EFFICIENTNET_B0, None, SMALL.image_size, ("lstm",)),
            (X3D_M, None, SMALL.image_size, ("lstm",)),
        ),
        ((1, 6), (3, 6), (3, 12), (5, 6)),
    ),
}


def plan_study(preset: StudyPreset, protocol: Protocol) -> list[StudyRow]:
    """Return the rows of every table.

    The paper reports on the validation split, which also selected the epoch. The sound protocol uses the test split.
    """
    history = max((length - 1) * stride for length, stride in preset.snippets)
    main = replace(preset.main, horizons=(1,), history=history).apply_protocol(protocol)
    transfer = replace(preset.transfer, horizons=(1,), history=history)
    split_name = "validation" if protocol == "paper" else "test"
    baseline = Measurement(main, split_name)
    rows = [StudyRow("table5", name, Measurement(main, name), classes=RISK_CLASSES) for name in ("validation", "test")]
    rows += _plan_transfer_rows(transfer, protocol, split_name)
    for length, stride in preset.snippets:
        measurement = Measurement(replace(main, length=length, stride=stride), split_name)
        rows.append(StudyRow("table4", f"L = {length}, S = {stride}", measurement, baseline))
    for encoder, stage, size, temporals in preset.encoders:
        for temporal in temporals:
            settings = replace(main, encoder=encoder, encoder_stage=stage, image_size=size, temporal=temporal)
            title = f"{encoder.partition('.')[0]}{f' to stage {stage}' if stage else ''}, {size} px"
            rows.append(
                StudyRow(
                    "table3", title + f", {temporal}" * (encoder != X3D_M), Measurement(settings, split_name), baseline
                )
            )
    return rows + _plan_horizon_rows(main, split_name)


def _plan_transfer_rows(transfer: PixelSettings, protocol: Protocol, split_name: str) -> list[StudyRow]:
    unadapted = transfer.apply_protocol(protocol)
    default_view = TargetView(unadapted.target_crop)
    views = [
        TargetView("central", mask=False),
        TargetView("central"),
        TargetView("central", match_histogram=True),
        default_view,
    ]
    on_target = Measurement(unadapted, default_view)
    on_source = Measurement(unadapted, split_name)
    rows = [
        StudyRow("table6", f"target: {view.name}", Measurement(unadapted, view), on_target, RISK_CLASSES)
        for view in dict.fromkeys(views)
    ]
    methods = {
        str(method): replace(transfer, alignment=method).apply_protocol(protocol) for method in get_args(Alignment)
    }
    methods["augmentation"] = replace(unadapted, augment=True)
    for name, settings in methods.items():
        rows.append(StudyRow("table6", f"target: {name}", Measurement(settings, default_view), on_target, RISK_CLASSES))
    best_encoder = Measurement(replace(unadapted, encoder=EFFICIENTNET_B0, encoder_stage=None), default_view)
    rows.append(StudyRow("table6", "target: EfficientNet-B0, unadapted", best_encoder, on_target, RISK_CLASSES))
    for name, settings in {"unadapted": unadapted, **methods}.items():
        rows.append(StudyRow("table6", f"source: {name}", Measurement(settings, split_name), on_source, RISK_CLASSES))
    for pretext in get_args(Pretext):
        measurement = Measurement(replace(methods["coral"], pretext=pretext), default_view)
        rows.append(
            StudyRow(
                "table7", f"target: {pretext}", measurement, Measurement(methods["coral"], default_view), RISK_CLASSES
            )
        )
    return rows


def _plan_horizon_rows(main: PixelSettings, split_name: str) -> list[StudyRow]:
    rows = []
    for horizon in HORIZONS_S:
        separate = Measurement(replace(main, horizons=(horizon,)), split_name, horizon)
        rows.append(StudyRow("figure7", "separate", separate))
        for strategy in ("sequential", "sequential_blind", "joint"):
            measurement = Measurement(replace(main, horizons=HORIZONS_S, strategy=strategy), split_name, horizon)
            rows.append(StudyRow("figure7", strategy, measurement, separate))
    return rows
