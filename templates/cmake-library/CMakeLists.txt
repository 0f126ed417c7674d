# A HIP library that installs, and packages, with its GPU code split out.
#
#   cmake -B build -DCMAKE_MODULE_PATH="$(kpack-build --cmake-dir)" \
#     -DCMAKE_HIP_ARCHITECTURES="gfx90a;gfx1030"       # CMake's HIP language, or
#     -DCMAKE_CXX_COMPILER=hipcc -DGPU_TARGETS="gfx90a;gfx1030"
#   cmake --build build
#   cmake --install build --prefix install             # or: cd build && cpack
cmake_minimum_required(VERSION 3.21)
project(saxpy VERSION 1.0.0 DESCRIPTION "Scaled vector addition on AMD GPUs" LANGUAGES CXX)
include(GNUInstallDirs)
include(KPack)

if(CMAKE_HIP_ARCHITECTURES)
  enable_language(HIP)
  set(kernel_language HIP)
else()
  find_package(hip REQUIRED)
  link_libraries("$<BUILD_INTERFACE:hip::device>")
  set(kernel_language CXX)
endif()

add_subdirectory(src)
add_subdirectory(tests)

# saxpy, saxpy-<family> and saxpy-all. The components dev and tests are packages of their own.
set(CPACK_PACKAGE_CONTACT "The saxpy maintainers <saxpy@example.org>")
set(CPACK_RESOURCE_FILE_LICENSE "${PROJECT_SOURCE_DIR}/LICENSE")
kpack_cpack()
include(CPack)
