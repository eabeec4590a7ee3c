# As in Slicer, a version is compatible with a request for the same or an earlier one.
set(FAKE_SLICER_VERSION "5.12" CACHE STRING "The version that find_package(Slicer) finds")
set(PACKAGE_VERSION "${FAKE_SLICER_VERSION}")
if(NOT PACKAGE_VERSION VERSION_LESS "${PACKAGE_FIND_VERSION}")
  set(PACKAGE_VERSION_COMPATIBLE TRUE)
endif()
