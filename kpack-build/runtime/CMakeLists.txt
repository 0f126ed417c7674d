# Builds and installs librocm_kpack.
cmake_minimum_required(VERSION 3.21)
project(rocm-kpack VERSION 0.1.0 LANGUAGES C)
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

option(BUILD_SHARED_LIBS "Build librocm_kpack as a shared library" OFF)
set(KPACK_RUST_TARGET "" CACHE STRING "The Rust target triple of a cross build")
set(library_dir "${CMAKE_INSTALL_LIBDIR}")
if(NOT BUILD_SHARED_LIBS)
  set(kind STATIC)
  set(library ${CMAKE_STATIC_LIBRARY_PREFIX}rocm_kpack${CMAKE_STATIC_LIBRARY_SUFFIX})
  set(definitions ROCM_KPACK_STATIC)
  set(system_libraries pthread dl m)
  if(WIN32)
    set(system_libraries ntdll userenv ws2_32)
  endif()
elseif(WIN32)
  set(kind SHARED)
  set(library rocm_kpack.dll)
  set(library_dir "${CMAKE_INSTALL_BINDIR}")
  install(FILES "${PROJECT_BINARY_DIR}/rocm_kpack.lib" TYPE LIB)
else()
  set(kind SHARED)
  set(library librocm_kpack.so.${PROJECT_VERSION})
  set(soname librocm_kpack.so.${PROJECT_VERSION_MAJOR})
  file(CREATE_LINK ${library} "${PROJECT_BINARY_DIR}/${soname}" SYMBOLIC)
  file(CREATE_LINK ${soname} "${PROJECT_BINARY_DIR}/librocm_kpack.so" SYMBOLIC)
  install(FILES "${PROJECT_BINARY_DIR}/${soname}" "${PROJECT_BINARY_DIR}/librocm_kpack.so" TYPE LIB)
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.rs ../format/src/*.rs ../wire/src/*.rs cmake/build.cmake)

add_custom_command(OUTPUT "${library}" DEPENDS ${sources}
  COMMAND "${CMAKE_COMMAND}" "-DOUTPUT=${PROJECT_BINARY_DIR}/${library}" "-DSONAME=${soname}"
          "-DLINKER=${CMAKE_LINKER}" "-DOBJCOPY=${CMAKE_OBJCOPY}" "-DAR=${CMAKE_AR}"
          "-DRUST_TARGET=${KPACK_RUST_TARGET}" -P "${PROJECT_SOURCE_DIR}/cmake/build.cmake"
  COMMENT "Building ${library}" VERBATIM)
add_custom_target(c-api ALL DEPENDS "${library}" COMMENT "Checking ${library}")
install(FILES "${PROJECT_BINARY_DIR}/${library}" DESTINATION "${library_dir}")

set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/rocm-kpack")
configure_package_config_file(cmake/rocm-kpack-config.cmake.in rocm-kpack-config.cmake
  INSTALL_DESTINATION "${package_dir}" PATH_VARS library_dir CMAKE_INSTALL_LIBDIR CMAKE_INSTALL_INCLUDEDIR)
write_basic_package_version_file(rocm-kpack-config-version.cmake COMPATIBILITY SameMajorVersion)
file(RELATIVE_PATH way_to_prefix "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_PREFIX}")
file(RELATIVE_PATH way_to_headers "${CMAKE_INSTALL_PREFIX}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
list(TRANSFORM system_libraries PREPEND -l OUTPUT_VARIABLE system_flags)
list(JOIN system_flags " " system_flags)
configure_file(cmake/rocm-kpack.pc.in rocm-kpack.pc @ONLY)

install(DIRECTORY include/ TYPE INCLUDE)
install(FILES "${PROJECT_BINARY_DIR}/rocm-kpack-config.cmake" "${PROJECT_BINARY_DIR}/rocm-kpack-config-version.cmake"
        DESTINATION "${package_dir}")
install(FILES "${PROJECT_BINARY_DIR}/rocm-kpack.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
