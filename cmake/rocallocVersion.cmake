# Sets rocalloc_VERSION from its one home, which is beside this folder in a wheel.
set(_rocalloc_version_file "${CMAKE_CURRENT_LIST_DIR}/../_version.py")
if(NOT EXISTS "${_rocalloc_version_file}")
  set(_rocalloc_version_file "${CMAKE_CURRENT_LIST_DIR}/../rocalloc/_version.py")
endif()
file(STRINGS "${_rocalloc_version_file}" rocalloc_VERSION REGEX "^__version__")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" rocalloc_VERSION "${rocalloc_VERSION}")
