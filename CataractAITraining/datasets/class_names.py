"""Maps the class names of a label file to the canonical ones."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path

from CataractAILib.core.constants import OTHER_TOOL, TITLES, TOOL_NAMES
from CataractAILib.core.tables import log_ignored_columns, read_table
from CataractAILib.errors import InputError
from CataractAITraining.datasets.labels import CLASS_NAMES, LENS, LIMBUS

IGNORE = "ignore"

_SYNONYMS = {
    LENS: "pupil, crystalline lens",
    LIMBUS: "cornea",
    "forceps": "katena forceps, bonn forceps, colibri forceps, tissue forceps, fixation forceps",
    "keratome_straight": "straight keratome, diamond keratome straight, paracentesis knife, secondary knife, "
    "secondary incision knife, mvr blade",
    "keratome_angled": "angled keratome, diamond keratome iso, diamond keratome angled, primary knife, "
    "primary incision knife",
    "viscoelastic_cannula": "cannula, visco cannula, gauge",
    "cystotome": "cystotome needle, cystitome, capsulorhexis cystotome, cap. cystotome",
    "capsulorhexis_forceps": "utrata forceps, rhexis forceps, cap. forceps, capsulorrhexis forceps",
    OTHER_TOOL: "tool, spatula, chopper, micromanipulator, phacoemulsification tip, phacoemulsifier handpiece, "
    "phaco handpiece, phaco tip, irrigation-aspiration, i/a handpiece, lens injector, hydrodissection cannula, "
    "rycroft cannula, vitrectomy handpiece",
    IGNORE: "skin holder, speculum, eye retractors, surgical tape, hand, skin, background, intraocular lens, iol",
}

# Elsewhere a slit knife usually makes the main incision. In Cataract-1K it is the narrow blade, and comes first in all
# 15 operations that show both knives. `cornea1` and `pupil1` are second outlines of the same eye.
_CATARACT_1K = {
    "Pupil": LENS,
    "Cornea": LIMBUS,
    "Lens": IGNORE,
    "pupil1": IGNORE,
    "cornea1": IGNORE,
    "Slit Knife": "keratome_straight",
    "Incision Knife": "keratome_angled",
    "Gauge": "viscoelastic_cannula",
    "Katena Forceps": "forceps",
    "Capsulorhexis Cystotome": "cystotome",
    "Capsulorhexis Forceps": "capsulorhexis_forceps",
    **dict.fromkeys(("Spatula", "Phacoemulsification Tip", "Irrigation-Aspiration", "Lens Injector"), OTHER_TOOL),
}


def normalize_class_name(name: str) -> str:
    """Return `name` case-folded, without spaces or punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


_CANONICAL_NAMES = {
    **{normalize_class_name(synonym): name for name, synonyms in _SYNONYMS.items() for synonym in synonyms.split(",")},
    **{normalize_class_name(TITLES[name]): name for name in TOOL_NAMES},
    **{normalize_class_name(name): name for name in (*CLASS_NAMES, IGNORE)},
}


def map_classes(source_names: Collection[str], table: Mapping[str, str]) -> dict[str, str]:
    """Return the canonical name, or `IGNORE`, for each known class name of one file. `table` overrides the synonyms.

    Some names depend on the others: if the pupil is labeled, a lens is the implant, and the iris substitutes for the
    lens only if no other class maps to it.
    """
    normalized_names = {normalize_class_name(name) for name in source_names}
    overrides = {normalize_class_name(name): canonical_name for name, canonical_name in table.items()}
    mapping = dict(_CANONICAL_NAMES)
    if "pupil" in normalized_names:
        mapping["lens"] = IGNORE
    if {"Pupil", "Cornea"} <= set(source_names) <= _CATARACT_1K.keys():
        mapping |= {normalize_class_name(name): canonical_name for name, canonical_name in _CATARACT_1K.items()}
    has_lens = any((mapping | overrides).get(name) == LENS for name in normalized_names)
    mapping = mapping | {"iris": IGNORE if has_lens else LENS} | overrides
    return {name: mapping[normalize_class_name(name)] for name in source_names if normalize_class_name(name) in mapping}


def read_class_table(path: Path, encoding: str | None = None) -> dict[str, str]:
    """Read a `class,name` table, which maps a label file's class to a canonical name or to `ignore`."""
    table: dict[str, str] = {}
    columns = ["class", "name"]
    rows = read_table(path, columns, encoding=encoding)
    log_ignored_columns(rows, columns)
    for row, source_name, canonical_name in rows[columns].itertuples():
        if (name := _CANONICAL_NAMES.get(normalize_class_name(canonical_name))) is None:
            raise InputError(
                f"{path}, row {row}: {canonical_name!r} is not one of {', '.join(CLASS_NAMES)} or {IGNORE}"
            )
        if table.setdefault(normalize_class_name(source_name), name) != name:
            raise InputError(f"{path}, row {row}: {source_name!r} already has another name")
    return table
