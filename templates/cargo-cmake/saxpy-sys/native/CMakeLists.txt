cmake_minimum_required(VERSION 3.21)
project(saxpy VERSION 1.0.0 LANGUAGES CXX)
include(KPack)
find_package(hip REQUIRED)

add_library(saxpy SHARED saxpy.hip)
set_source_files_properties(saxpy.hip PROPERTIES LANGUAGE CXX)
set_target_properties(saxpy PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
target_link_libraries(saxpy PRIVATE hip::device)

install(TARGETS saxpy)
install(FILES saxpy.h TYPE INCLUDE)
