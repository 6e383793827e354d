# Defines rocalloc::device and rocalloc::host from the sources in ../hip.
include("${CMAKE_CURRENT_LIST_DIR}/rocallocBackend.cmake")

# The Python package builds from the same list.
function(_rocalloc_read_sources root result)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${root}/sources.json")
  file(READ "${root}/sources.json" table)
  set(patterns "")
  foreach(group common ${ROCALLOC_BACKEND})
    string(JSON count LENGTH "${table}" ${group})
    math(EXPR last "${count} - 1")
    foreach(index RANGE ${last})
      string(JSON pattern GET "${table}" ${group} ${index})
      list(APPEND patterns "${root}/${pattern}")
    endforeach()
  endforeach()
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  set(${result} "${sources}" PARENT_SCOPE)
endfunction()

function(_rocalloc_add_targets root)
  add_library(rocalloc_device INTERFACE)
  add_library(rocalloc::device ALIAS rocalloc_device)
  target_include_directories(rocalloc_device INTERFACE "$<BUILD_INTERFACE:${root}>")
  string(TOLOWER ${ROCALLOC_LANGUAGE} language)
  target_compile_features(rocalloc_device INTERFACE cxx_std_17 ${language}_std_17)
  if(ROCALLOC_BACKEND STREQUAL "cpu")
    target_compile_definitions(rocalloc_device INTERFACE ROCALLOC_CPU)
  endif()

  _rocalloc_read_sources("${root}" sources)
  add_library(rocalloc_host ${sources})
  add_library(rocalloc::host ALIAS rocalloc_host)
  set_target_properties(rocalloc_host PROPERTIES OUTPUT_NAME rocalloc POSITION_INDEPENDENT_CODE ON)
  target_link_libraries(rocalloc_host PUBLIC rocalloc::device
                                      PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
  if(ROCALLOC_BACKEND STREQUAL "hip")
    target_link_libraries(rocalloc_host PRIVATE hsa-runtime64::hsa-runtime64)
  else()
    # Only the files with kernels need the slower compiler.
    list(FILTER sources INCLUDE REGEX "\\.hip$")
    target_include_directories(rocalloc_host SYSTEM PRIVATE
                               ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
  endif()
  set_source_files_properties(${sources} PROPERTIES LANGUAGE ${ROCALLOC_LANGUAGE})
endfunction()

cmake_path(SET _rocalloc_root NORMALIZE "${CMAKE_CURRENT_LIST_DIR}/../hip")
_rocalloc_add_targets("${_rocalloc_root}")
