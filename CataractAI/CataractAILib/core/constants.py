"""Names of tools, steps and errors, their display titles, and shared default values."""

SIX_TOOLS = (
    "forceps",
    "keratome_straight",
    "viscoelastic_cannula",
    "cystotome",
    "keratome_angled",
    "capsulorhexis_forceps",
)
OTHER_TOOL = "other"
TOOL_NAMES = (*SIX_TOOLS, OTHER_TOOL)
CAPSULORHEXIS_TOOLS = ("cystotome", "capsulorhexis_forceps")

CAPSULORHEXIS = "capsulorhexis"
STEPS = ("paracentesis", "viscoelastic", "main_incision", CAPSULORHEXIS)
LATER_STEP = "later"  # the rest of a whole operation, which is neither forecast nor scored
STEP_OF_TOOL = {
    "keratome_straight": "paracentesis",
    "viscoelastic_cannula": "viscoelastic",
    "keratome_angled": "main_incision",
    "cystotome": CAPSULORHEXIS,
    "capsulorhexis_forceps": CAPSULORHEXIS,
}

ERRORS = ("smoothness", "red_reflex", "radial_extension", "tear")
RISK_CLASSES = ("any", *ERRORS)
EYE_TILT = "eye_tilt"  # logged instead of `red_reflex` if the reflex did not dim; not a risk class
HORIZONS_S = (1, 2, 3, 4, 5)  # horizon h covers the window (t + h, t + h + 1]
RED_REFLEX_TILT_DEG = 15.0
DEFAULT_FALSE_ALERTS_PER_MINUTE = 2.0

SIMULATOR_SETUP = "simulator"
LIMBUS_DIAMETER_MM = 11.7
TARGET_DIAMETER_MM = 5.25  # of the capsulorhexis

TITLES = {
    "forceps": "Toothed forceps",
    "keratome_straight": "Side-port knife",
    "viscoelastic_cannula": "Viscoelastic cannula",
    "cystotome": "Cystotome",
    "keratome_angled": "Main-incision knife",
    "capsulorhexis_forceps": "Capsulorhexis forceps",
    "other": "Instrument",
    "paracentesis": "Paracentesis",
    "viscoelastic": "Viscoelastic",
    "main_incision": "Main incision",
    "capsulorhexis": "Capsulorhexis",
    "later": "Later steps",
    "lost": "Video lost",
    "frozen": "Video frozen",
    "blank": "Video blank",
    "cut": "Video cut",
    "any": "Any error",
    "smoothness": "Irregular edge",
    "red_reflex": "Loss of red reflex",
    "radial_extension": "Radial extension",
    "tear": "Capsular tear",
    EYE_TILT: "Eye tilted",
}
# For alerts and risk rows. The forecast of `red_reflex` predicts tilt, whether or not the reflex then dims.
RISK_TITLES = {name: TITLES[name] for name in RISK_CLASSES} | {"red_reflex": "Eye tilt"}
