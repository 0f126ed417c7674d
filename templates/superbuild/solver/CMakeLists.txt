cmake_minimum_required(VERSION 3.21)
project(solver LANGUAGES CXX)
include(KPack)
find_package(hip REQUIRED)
# The earlier stage's library is already split. It links like any other.
find_library(vector_library vector REQUIRED)

add_executable(solver solver.cpp)
target_link_libraries(solver PRIVATE hip::device "${vector_library}")
set_target_properties(solver PROPERTIES INSTALL_RPATH "$ORIGIN/../lib")
install(TARGETS solver)
