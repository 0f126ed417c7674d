# Finds the kpack-build program for KPack.cmake, or builds it.

set(KPACK_BUILD_EXECUTABLE "$ENV{KPACK_BUILD_EXECUTABLE}" CACHE FILEPATH "The kpack-build program")

# Builds the program from the sources around this file, as under FetchContent.
function(_kpack_build_helper out_helper)
  find_program(KPACK_CARGO cargo PATHS "$ENV{HOME}/.cargo/bin" NO_CMAKE_FIND_ROOT_PATH)
  if(NOT KPACK_CARGO)
    message(FATAL_ERROR "KPack needs Rust's cargo to build kpack-build. Install Rust, "
                        "set KPACK_BUILD_EXECUTABLE, or pass -DKPACK_ENABLE=OFF for an ordinary install.")
  endif()
  message(STATUS "KPack: building kpack-build with Cargo")
  set(target_dir "${CMAKE_BINARY_DIR}/kpack-build-target")
  # The program runs here, so a cross build's or a HIP project's compiler is the wrong one.
  execute_process(
    COMMAND "${CMAKE_COMMAND}" -E env --unset=CC --unset=CFLAGS --unset=CARGO_BUILD_TARGET
            "${KPACK_CARGO}" build --quiet --release --locked --package kpack-build --bins --target-dir "${target_dir}"
    WORKING_DIRECTORY "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/.."
    COMMAND_ERROR_IS_FATAL ANY)
  find_program(kpack_built kpack-build PATHS "${target_dir}/release" NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH NO_CACHE)
  set(${out_helper} "${kpack_built}" PARENT_SCOPE)
endfunction()

# Sets out_helper to the program. If it is not `required`, it is neither built nor missed.
function(_kpack_find_helper out_helper required)
  set(here "${CMAKE_CURRENT_FUNCTION_LIST_DIR}")
  include("${here}/KPackConfigVersion.cmake")
  # `kpack-build --cmake-dir` leaves its own folder in this file.
  set(home "")
  if(EXISTS "${here}/program-dir.txt")
    file(READ "${here}/program-dir.txt" home)
  endif()
  if(KPACK_BUILD_EXECUTABLE)
    set(kpack_found "${KPACK_BUILD_EXECUTABLE}")
  else()
    # This file is in share/cmake/KPack, or in a Python package.
    set(beside "${here}" "${here}/../../../bin" "${here}/../../../../bin" "${here}/../../../Scripts")
    find_program(kpack_found kpack-build HINTS ${home} ${beside} NO_CMAKE_FIND_ROOT_PATH NO_CACHE)
  endif()
  set(problem "KPack cannot find the kpack-build program.")
  if(kpack_found)
    execute_process(COMMAND "${kpack_found}" --version OUTPUT_VARIABLE version OUTPUT_STRIP_TRAILING_WHITESPACE)
    if(version STREQUAL "kpack-build ${PACKAGE_VERSION}")
      set(${out_helper} "${kpack_found}" PARENT_SCOPE)
      return()
    endif()
    set(problem "KPack needs kpack-build ${PACKAGE_VERSION}, but ${kpack_found} gives \"${version}\".")
  endif()

  if(NOT required)
    message(STATUS "KPack: this build does not use HIP, so nothing will be split")
  elseif(NOT KPACK_BUILD_EXECUTABLE AND EXISTS "${here}/../kpack-build/Cargo.toml")
    _kpack_build_helper(built)
    set(${out_helper} "${built}" PARENT_SCOPE)
  else()
    message(FATAL_ERROR "${problem} Put it on PATH, set KPACK_BUILD_EXECUTABLE, "
                        "or pass -DKPACK_ENABLE=OFF for an ordinary install.")
  endif()
endfunction()
