# find_package(rocalloc) for the Python package (`rocalloc config --cmake-dir`). That holds sources
# and no binary, so the library is built as a part of the project that asks for it.
cmake_policy(VERSION 3.21...4.0)
if(NOT TARGET rocalloc::host)
  include("${CMAKE_CURRENT_LIST_DIR}/rocallocLibrary.cmake")
endif()
