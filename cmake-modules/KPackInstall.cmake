# What runs at install time and under cpack. Generated scripts call these with the helper's path and
# the project's `state` folder.

cmake_policy(PUSH)
cmake_policy(VERSION 3.21)

# Splits what this install has written, and brings its manifest up to date.
function(_kpack_install helper state)
  if(NOT EXISTS "${state}/settings.json" AND NOT EXISTS "${helper}")
    return()
  endif()
  if(CMAKE_INSTALL_LOCAL_ONLY)
    message(WARNING "KPack: this install leaves out subdirectories, so their binaries are not split")
  endif()
  cmake_path(GET state PARENT_PATH project_dir)
  string(MD5 project "${project_dir}")
  string(LENGTH "${_kpack_before_${project}}" start)
  string(SUBSTRING "${CMAKE_INSTALL_MANIFEST_FILES}" ${start} -1 ours)
  string(RANDOM LENGTH 12 name)
  set(list_file "${state}/files-${name}")
  file(WRITE "${list_file}" "${ours}")
  if(DEFINED ENV{KPACK_CPACK_WORK})
    file(WRITE "$ENV{KPACK_CPACK_WORK}/absolute-files" "${CMAKE_ABSOLUTE_DESTINATION_FILES}")
  endif()

  set(command "${helper}" cmake install "${state}" "${list_file}"
              "--prefix=${CMAKE_INSTALL_PREFIX}" "--component=${CMAKE_INSTALL_COMPONENT}"
    "--strip=${CMAKE_INSTALL_DO_STRIP}")
  execute_process(COMMAND ${command} RESULT_VARIABLE result)
  if(result EQUAL 3)
    # CMake took binaries for up to date that were split under other settings. Now it will not.
    set(ENV{KPACK_REPEAT} "${state}")
    execute_process(
      COMMAND "${CMAKE_COMMAND}" "-DCMAKE_INSTALL_PREFIX=${CMAKE_INSTALL_PREFIX}"
              "-DCMAKE_INSTALL_COMPONENT=${CMAKE_INSTALL_COMPONENT}"
              "-DCMAKE_INSTALL_CONFIG_NAME=${CMAKE_INSTALL_CONFIG_NAME}"
              "-DCMAKE_INSTALL_DO_STRIP=${CMAKE_INSTALL_DO_STRIP}" -P "${project_dir}/cmake_install.cmake"
      COMMAND_ERROR_IS_FATAL ANY)
    execute_process(COMMAND ${command} --quiet RESULT_VARIABLE result)
    unset(ENV{KPACK_REPEAT})
  endif()
  file(READ "${list_file}" ours)
  file(REMOVE "${list_file}")
  if(NOT result EQUAL 0)
    message(FATAL_ERROR "KPack: ${helper} failed: ${result}")
  endif()
  set(files "${_kpack_before_${project}}")
  if(NOT ours STREQUAL "")
    list(APPEND files "${ours}")
  endif()
  set(CMAKE_INSTALL_MANIFEST_FILES "${files}" PARENT_SCOPE)
  string(ASCII 31 semicolon)
  if(ours MATCHES "${semicolon}")
    variable_watch(CMAKE_INSTALL_MANIFEST_CONTENT _kpack_restore_semicolons)
  endif()
endfunction()

# CMake turns every semicolon of its list into a line break. So the helper hides those inside a name, and
# this puts them back just before CMake writes the manifest.
function(_kpack_restore_semicolons variable access value)
  if(access STREQUAL "MODIFIED_ACCESS")
    string(ASCII 31 semicolon)
    string(REPLACE "${semicolon}" ";" value "${value}")
    set(${variable} "${value}" PARENT_SCOPE)
  endif()
endfunction()

# Has the helper lay out the packages of one generator. It leaves its answer in `work`.
function(_kpack_plan_packages helper state work)
  get_cmake_property(names VARIABLES)
  list(FILTER names INCLUDE REGEX "^CPACK_")
  set(variables "")
  string(ASCII 30 separator)
  foreach(name IN LISTS names)
    string(APPEND variables "${name}=${${name}}${separator}")
  endforeach()
  file(REMOVE_RECURSE "${work}")
  file(WRITE "${work}/variables" "${variables}")
  execute_process(COMMAND "${helper}" cmake cpack "${state}" "${work}" COMMAND_ERROR_IS_FATAL ANY)
endfunction()

cmake_policy(POP)
