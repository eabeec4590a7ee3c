file(GLOB_RECURSE scripts CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" CataractAILib/*.py CataractAISlicer/*.py)
file(GLOB_RECURSE data CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" CataractAILib/* CataractAISlicer/*)
list(FILTER data EXCLUDE REGEX "\\.pyc?$|__pycache__")

slicerMacroBuildScriptedModule(NAME CataractAI SCRIPTS CataractAI.py ${scripts} RESOURCES ${data} WITH_GENERIC_TESTS)
slicerMacroBuildScriptedModule(NAME CataractTutor SCRIPTS CataractTutor.py WITH_GENERIC_TESTS)
slicerMacroBuildScriptedModule(NAME CataractCalibration SCRIPTS CataractCalibration.py WITH_GENERIC_TESTS)
