cmake_minimum_required(VERSION 3.21)
project(examples LANGUAGES CXX)

find_package(rocalloc REQUIRED)

add_executable(lists lists.hip)
rocalloc_kernel_sources(lists.hip)
target_link_libraries(lists PRIVATE rocalloc::host)
