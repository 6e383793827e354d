# rocalloc::device and rocalloc::host, to install or to add to a project. Needs no Python or GPU.
cmake_minimum_required(VERSION 3.21...4.0)

include(cmake/rocallocVersion.cmake)
project(rocalloc VERSION ${rocalloc_VERSION} LANGUAGES CXX)

option(ROCALLOC_INSTALL "Generate rocalloc's install rules" ${PROJECT_IS_TOP_LEVEL})
if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release)
endif()

include(cmake/rocallocLibrary.cmake)
if(ROCALLOC_INSTALL)
  include(cmake/rocallocInstall.cmake)
endif()
