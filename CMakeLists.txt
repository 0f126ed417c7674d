# Under FetchContent or add_subdirectory, this makes include(KPack) work.
# On its own, it builds kpack-build and installs it with the modules, for find_package(KPack).
cmake_minimum_required(VERSION 3.21)
project(KPack LANGUAGES NONE)

set(modules "${CMAKE_CURRENT_SOURCE_DIR}/cmake-modules")
if(NOT PROJECT_IS_TOP_LEVEL)
  set(CMAKE_MODULE_PATH ${CMAKE_MODULE_PATH} "${modules}" PARENT_SCOPE)
  return()
endif()

include("${modules}/KPackFindHelper.cmake")
set(program "${KPACK_BUILD_EXECUTABLE}")
if(NOT program)
  _kpack_build_helper(program)
endif()
string(REGEX REPLACE "kpack-build([^/]*)$" "cargo-kpack\\1" cargo_program "${program}")
install(PROGRAMS "${program}" DESTINATION bin)
install(PROGRAMS "${cargo_program}" DESTINATION bin OPTIONAL)
install(DIRECTORY "${modules}/" DESTINATION share/cmake/KPack)
