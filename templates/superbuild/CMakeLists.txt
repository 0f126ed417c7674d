# A superbuild. Each stage is a HIP project with include(KPack), and installs into a folder of its
# own. This project gathers the stages, and packages them by GPU family.
#
#   cmake -B build -DCMAKE_MODULE_PATH="$(kpack-build --cmake-dir)" -DGPU_TARGETS="gfx90a;gfx1030"
#   cmake --build build
#   cmake --install build --prefix install             # or: cd build && cpack
cmake_minimum_required(VERSION 3.21)
project(stack VERSION 1.0.0 LANGUAGES NONE)
include(ExternalProject)
include(KPack)

# No HIP is compiled at this level, so KPack has to be told that it is needed.
kpack_configure(REQUIRED)

set(STAGE_CXX_COMPILER hipcc CACHE STRING "The stages' compiler")
set(stage_prefixes ${CMAKE_PREFIX_PATH})
foreach(stage vector solver)
  set(prefix "${CMAKE_CURRENT_BINARY_DIR}/stage/${stage}")
  ExternalProject_Add(${stage}
    SOURCE_DIR "${CMAKE_CURRENT_SOURCE_DIR}/${stage}"
    DEPENDS ${earlier_stage}
    BUILD_ALWAYS ON
    # A DESTDIR for the final install must not move the stages.
    INSTALL_COMMAND "${CMAKE_COMMAND}" -E env --unset=DESTDIR "${CMAKE_COMMAND}" --install . --config Release
    CMAKE_CACHE_ARGS
      "-DCMAKE_BUILD_TYPE:STRING=Release"
      "-DCMAKE_CXX_COMPILER:STRING=${STAGE_CXX_COMPILER}"
      "-DCMAKE_INSTALL_PREFIX:PATH=${prefix}"
      "-DCMAKE_MODULE_PATH:STRING=${CMAKE_MODULE_PATH}"
      "-DCMAKE_PREFIX_PATH:STRING=${stage_prefixes}"
      "-DGPU_TARGETS:STRING=${GPU_TARGETS}"
      "-DKPACK_ASSUME_RUNTIME:BOOL=${KPACK_ASSUME_RUNTIME}"
      "-DKPACK_BUILD_EXECUTABLE:FILEPATH=${KPACK_BUILD_EXECUTABLE}"
      "-DKPACK_ENABLE:BOOL=${KPACK_ENABLE}")
  install(DIRECTORY "${prefix}/" DESTINATION . USE_SOURCE_PERMISSIONS)
  list(APPEND stage_prefixes "${prefix}")
  set(earlier_stage ${stage})
endforeach()

kpack_cpack()
include(CPack)
