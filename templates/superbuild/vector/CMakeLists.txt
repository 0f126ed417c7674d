cmake_minimum_required(VERSION 3.21)
project(vector LANGUAGES CXX)
include(KPack)
find_package(hip REQUIRED)

add_library(vector SHARED vector.cpp)
target_link_libraries(vector PRIVATE hip::device)
install(TARGETS vector)
