cmake_minimum_required(VERSION 3.16...3.28)

project(CataractAI)

set(EXTENSION_CATEGORY "Training")
set(EXTENSION_CONTRIBUTORS "The CataractAI contributors")
set(EXTENSION_DESCRIPTION "Coaches cataract surgeons in training: tool tracking, error forecasts and ICO-OSCAR estimates from microscope video.")
set(EXTENSION_DEPENDS "NA")
set(EXTENSION_RECOMMENDS "SlicerIGT")  # only tip calibration needs it
set(EXTENSION_STATUS "Development")
set(EXTENSION_LICENSE_FILE "${CMAKE_CURRENT_SOURCE_DIR}/LICENSE")
set(EXTENSION_README_FILE "${CMAKE_CURRENT_SOURCE_DIR}/README.md")

find_package(Slicer 5.12 REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(CataractAI)

# The training package sits beside the modules. The resources, and the list of packages that the engine installs
# for itself, go inside CataractAILib.
set(modules_dir "${CMAKE_BINARY_DIR}/${Slicer_QTSCRIPTEDMODULES_LIB_DIR}")
file(GLOB_RECURSE training_scripts CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" CataractAITraining/*.py)
file(GLOB_RECURSE training_data CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" CataractAITraining/*)
list(FILTER training_data EXCLUDE REGEX "\\.pyc?$|__pycache__")
slicerMacroBuildScriptedModule(NAME CataractAITraining SCRIPTS ${training_scripts} RESOURCES ${training_data})

file(GLOB_RECURSE resources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" Resources/*)
foreach(file IN LISTS resources ITEMS pyproject.toml LICENSE)
  configure_file("${file}" "${modules_dir}/CataractAILib/${file}" COPYONLY)
endforeach()

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
