cmake_minimum_required(VERSION 3.21)
project(saxpy LANGUAGES CXX)

# The library is split as it is installed into the wheel, and its archives stay inside the package.
include(KPack)
kpack_configure(ARCHIVE_DIR saxpy.libs/.kpack)

find_package(hip REQUIRED)
add_library(saxpy SHARED saxpy.hip)
set_source_files_properties(saxpy.hip PROPERTIES LANGUAGE CXX)
target_link_libraries(saxpy PRIVATE hip::device)
install(TARGETS saxpy LIBRARY DESTINATION saxpy)
