#[=======================================================================[.rst:
KPack
-----

After ``include(KPack)``, ``cmake --install`` leaves host-only HIP binaries and
per-target ``.kpack`` archives. The manual is ``docs/cmake.md`` of kpack-build.

.. command:: kpack_configure

  .. code-block:: cmake

    kpack_configure([CONFIG <file>] [ARCHIVE_DIR <dir>] [FILE_LISTS <dir>] [DEBUG keep|strip|separate]
                    [TARGETS <target>...] [STRICT] [ASSUME_RUNTIME] [COMPAT] [REQUIRED])

  Optional. A ``KPACK_<keyword>`` variable that is on, or has a value, overrides each keyword.

.. command:: kpack_cpack

  .. code-block:: cmake

    kpack_cpack([HOST_COMPONENTS <component>...] [PROCESSORS <processor>...])

  Makes ``cpack`` write one package per GPU family.
#]=======================================================================]

if(CMAKE_VERSION VERSION_LESS 3.21)
  message(FATAL_ERROR "KPack needs CMake 3.21 or newer")
endif()
if(NOT DEFINED PROJECT_NAME)
  message(FATAL_ERROR "KPack must be included after project()")
endif()
cmake_policy(PUSH)
cmake_policy(VERSION 3.21)
include("${CMAKE_CURRENT_LIST_DIR}/KPackFindHelper.cmake")

# The environment gives defaults, since it reaches every stage of a superbuild.
if("$ENV{KPACK_ENABLE}" STREQUAL "")
  option(KPACK_ENABLE "Split HIP binaries when they are installed" ON)
else()
  option(KPACK_ENABLE "Split HIP binaries when they are installed" "$ENV{KPACK_ENABLE}")
endif()
option(KPACK_ASSUME_RUNTIME "Assume that the HIP runtime has kpack" "$ENV{KPACK_ASSUME_RUNTIME}")
option(KPACK_COMPAT "Add the resolver even with KPACK_ASSUME_RUNTIME" "$ENV{KPACK_COMPAT}")
set(KPACK_CONFIG "" CACHE FILEPATH "The manifest, if not kpack.toml in the project's root")
set(KPACK_ARCHIVE_DIR "" CACHE STRING "The archives' folder, from the install prefix")
set(KPACK_DEBUG "$ENV{KPACK_DEBUG}" CACHE STRING "What becomes of GPU debug data: keep, strip or separate")
set(KPACK_FILE_LISTS "" CACHE PATH "Where to write one list of installed paths per package")

# The settings that go to the program: the keywords of kpack_configure() that take no value, one, or a list.
set_property(GLOBAL PROPERTY _KPACK_SWITCHES STRICT ASSUME_RUNTIME COMPAT)
set_property(GLOBAL PROPERTY _KPACK_VALUES CONFIG ARCHIVE_DIR FILE_LISTS DEBUG)
set_property(GLOBAL PROPERTY _KPACK_LISTS TARGETS)

# Sets `switches`, `values` and `lists` to those keywords.
macro(_kpack_get_keywords)
  get_property(switches GLOBAL PROPERTY _KPACK_SWITCHES)
  get_property(values GLOBAL PROPERTY _KPACK_VALUES)
  get_property(lists GLOBAL PROPERTY _KPACK_LISTS)
endmacro()

# Stores a call's keywords for the end of the project's directory.
macro(_kpack_remember command flags values lists)
  cmake_parse_arguments(PARSE_ARGV 0 arg "${flags}" "${values}" "${lists}")
  if(DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "${command}: unknown keyword: ${arg_UNPARSED_ARGUMENTS}")
  elseif(DEFINED arg_KEYWORDS_MISSING_VALUES)
    message(FATAL_ERROR "${command}: no value after ${arg_KEYWORDS_MISSING_VALUES}")
  endif()
  _kpack_register()
  set(flags_of_call "${flags}")
  foreach(keyword ${flags} ${values} ${lists})
    # A value counts even if CMake takes it for false, as it does the folder `n`.
    if(DEFINED arg_${keyword} AND (arg_${keyword} OR NOT keyword IN_LIST flags_of_call))
      set_property(DIRECTORY "${PROJECT_BINARY_DIR}" PROPERTY KPACK_${keyword} "${arg_${keyword}}")
    endif()
  endforeach()
endmacro()

# See the top of this file.
function(kpack_configure)
  _kpack_get_keywords()
  _kpack_remember(kpack_configure "${switches};REQUIRED" "${values}" "${lists}")
endfunction()

# Takes the processors to package from the project's GPU targets, unless they are known already.
function(_kpack_note_processors)
  foreach(variable CMAKE_HIP_ARCHITECTURES GPU_TARGETS AMDGPU_TARGETS)
    get_property(known DIRECTORY "${PROJECT_BINARY_DIR}" PROPERTY KPACK_PROCESSORS)
    if(NOT known AND "${${variable}}" MATCHES "gfx")
      set_property(DIRECTORY "${PROJECT_BINARY_DIR}" PROPERTY KPACK_PROCESSORS "${${variable}}")
    endif()
  endforeach()
endfunction()

# See the top of this file. The packages are laid out when cpack runs and all its variables are final.
function(kpack_cpack)
  _kpack_remember(kpack_cpack "" "" "HOST_COMPONENTS;PROCESSORS")
  set_property(DIRECTORY "${PROJECT_BINARY_DIR}" PROPERTY KPACK_CPACK ON)
  set_property(DIRECTORY "${PROJECT_BINARY_DIR}" PROPERTY KPACK_NAMED_PROCESSORS "${arg_PROCESSORS}")
  _kpack_note_processors()

  if(CPack_CMake_INCLUDED)
    # CPack has written its settings already, as it has after rocm_create_package().
    file(APPEND "${CPACK_OUTPUT_CONFIG_FILE}"
         "list(APPEND CPACK_INSTALL_SCRIPTS [=====[${PROJECT_BINARY_DIR}/kpack/cpack.cmake]=====])\n")
    return()
  endif()

  list(APPEND CPACK_INSTALL_SCRIPTS "${PROJECT_BINARY_DIR}/kpack/cpack.cmake")
  set(CPACK_INSTALL_SCRIPTS "${CPACK_INSTALL_SCRIPTS}" PARENT_SCOPE)
  if(NOT CPACK_GENERATOR AND CMAKE_SYSTEM_NAME STREQUAL "Linux")
    find_program(kpack_dpkg dpkg NO_CACHE)
    find_program(kpack_rpmbuild rpmbuild NO_CACHE)
    set(generators TGZ)
    if(kpack_dpkg)
      list(APPEND generators DEB)
    endif()
    if(kpack_rpmbuild)
      list(APPEND generators RPM)
    endif()
    set(CPACK_GENERATOR "${generators}" PARENT_SCOPE)
  endif()
  # DEB packages fail without one.
  if(NOT CPACK_PACKAGE_CONTACT)
    set(CPACK_PACKAGE_CONTACT "The ${PROJECT_NAME} maintainers" PARENT_SCOPE)
  endif()
endfunction()

# Arranges, once per project, for the hook to be its last install rule.
function(_kpack_register)
  get_property(registered DIRECTORY "${PROJECT_BINARY_DIR}" PROPERTY KPACK_REGISTERED)
  if(registered)
    return()
  endif()
  set_property(DIRECTORY "${PROJECT_BINARY_DIR}" PROPERTY KPACK_REGISTERED ON)
  cmake_language(DEFER DIRECTORY "${PROJECT_BINARY_DIR}" CALL _kpack_finish 8)
  if(NOT PROJECT_BINARY_DIR STREQUAL CMAKE_BINARY_DIR)
    # What the parent project has installed by then is not ours to change.
    string(MD5 project "${PROJECT_BINARY_DIR}")
    install(CODE "set(_kpack_before_${project} \"\${CMAKE_INSTALL_MANIFEST_FILES}\")" ALL_COMPONENTS)
    get_property(targets DIRECTORY "${PROJECT_BINARY_DIR}" PROPERTY BUILDSYSTEM_TARGETS)
    if(targets)
      message(AUTHOR_WARNING "In a subproject, KPack splits only what install rules after include(KPack) install")
    endif()
  endif()
endfunction()

# Sets out_hip to whether anything is compiled as HIP for AMD GPUs.
function(_kpack_uses_hip out_hip)
  get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
  get_property(packages GLOBAL PROPERTY PACKAGES_FOUND)
  set(${out_hip} OFF PARENT_SCOPE)
  if("${CMAKE_HIP_PLATFORM};${HIP_PLATFORM};$ENV{HIP_PLATFORM}" MATCHES "nvidia|nvcc")
    return()
  endif()
  if("HIP" IN_LIST languages OR "hip" IN_LIST packages OR "HIP" IN_LIST packages OR CMAKE_CXX_COMPILER MATCHES "hipcc")
    set(${out_hip} ON PARENT_SCOPE)
  endif()
endfunction()

# Has the helper check the settings, and write them and the scripts that use them to `state`.
function(_kpack_write_settings helper state uses_hip)
  set(runtime_places "")
  if(TARGET hip::amdhip64)
    get_property(runtime_places TARGET hip::amdhip64 PROPERTY LOCATION)
  endif()
  list(APPEND runtime_places "${hip_DIR}" "${CMAKE_HIP_COMPILER_ROCM_LIB}" "${CMAKE_HIP_COMPILER_ROCM_ROOT}")
  if(CMAKE_CXX_COMPILER MATCHES "^(.*)/bin/hipcc")
    list(APPEND runtime_places "${CMAKE_MATCH_1}/" "${CMAKE_MATCH_1}/lib/${CMAKE_LIBRARY_ARCHITECTURE}")
  endif()
  get_property(named_processors DIRECTORY PROPERTY KPACK_NAMED_PROCESSORS)
  get_cmake_property(components COMPONENTS)
  # Any other separator could be part of a value.
  string(ASCII 30 separator)
  set(settings "")
  _kpack_get_keywords()
  foreach(keyword ${switches} ${values} ${lists})
    string(APPEND settings "${keyword}=${KPACK_${keyword}}${separator}")
  endforeach()
  execute_process(
    COMMAND "${helper}" cmake configure "${state}" "--settings=${settings}"
            "--named-processors=${named_processors}"
            "--source-dir=${PROJECT_SOURCE_DIR}" "--build-dir=${CMAKE_BINARY_DIR}" "--name=${PROJECT_NAME}"
            "--libdir=${CMAKE_INSTALL_LIBDIR}" "--uses-hip=${uses_hip}" "--runtime-places=${runtime_places}"
            "--processors=${KPACK_PROCESSORS}" "--host-components=${KPACK_HOST_COMPONENTS}"
            "--components=${components}" "--install-message=${CMAKE_INSTALL_MESSAGE}"
    RESULT_VARIABLE result OUTPUT_VARIABLE manifest ERROR_VARIABLE error ENCODING UTF-8)
  if(NOT result EQUAL 0)
    message(FATAL_ERROR " kpack-build: ${error}")
  endif()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${manifest})
endfunction()

# Runs at the end of the project's directory.
function(_kpack_finish turns_left)
  # Other deferred calls may add install rules. The bound is for one that waits for us in turn.
  cmake_language(DEFER GET_CALL_IDS pending)
  if(pending AND turns_left GREATER 0)
    math(EXPR turns_left "${turns_left} - 1")
    cmake_language(EVAL CODE "cmake_language(DEFER CALL _kpack_finish ${turns_left})")
    return()
  endif()

  # Under CMAKE_PROJECT_INCLUDE, kpack_cpack() runs before the project has chosen its targets.
  get_property(is_packaged DIRECTORY PROPERTY KPACK_CPACK)
  if(is_packaged)
    _kpack_note_processors()
  endif()
  _kpack_get_keywords()
  foreach(keyword ${switches} ${values} ${lists} REQUIRED PROCESSORS HOST_COMPONENTS)
    if(NOT KPACK_${keyword} AND ("${KPACK_${keyword}}" STREQUAL "" OR NOT keyword IN_LIST values))
      get_property(KPACK_${keyword} DIRECTORY PROPERTY KPACK_${keyword})
    endif()
  endforeach()
  _kpack_uses_hip(uses_hip)
  if(KPACK_REQUIRED)
    set(uses_hip ON)
  endif()
  set(helper "")
  if(KPACK_ENABLE)
    _kpack_find_helper(helper ${uses_hip})
    if(KPACK_PROCESSORS AND NOT helper)
      message(WARNING "KPack cannot find the kpack-build program, so cpack will make one package with all GPU code. "
                      "If this build has GPU code, put the program on PATH or pass -DKPACK_REQUIRED=ON.")
    endif()
  endif()

  set(state "${CMAKE_CURRENT_BINARY_DIR}/kpack")
  file(REMOVE "${state}/settings.json")
  file(WRITE "${state}/cpack.cmake" "")
  if(helper)
    _kpack_write_settings("${helper}" "${state}" ${uses_hip})
  elseif(NOT IS_DIRECTORY "${state}/installed" OR NOT EXISTS "${state}/install.cmake")
    return()
  endif()
  # Without settings, the hook only brings back the fat binaries that it once replaced.
  install(SCRIPT "${state}/install.cmake" ALL_COMPONENTS)
  # Otherwise subdirectories install after the hook.
  cmake_language(DEFER CALL cmake_policy SET CMP0082 NEW)
  cmake_language(DEFER DIRECTORY "${CMAKE_BINARY_DIR}" CALL _kpack_install_in_order)
endfunction()

# A parallel install runs each directory apart, and the hook would see only its own.
function(_kpack_install_in_order)
  get_property(parallel GLOBAL PROPERTY INSTALL_PARALLEL)
  if(parallel)
    message(STATUS "KPack: INSTALL_PARALLEL is turned off; kpack-build uses every core itself")
    set_property(GLOBAL PROPERTY INSTALL_PARALLEL OFF)
  endif()
endfunction()

_kpack_register()
cmake_policy(POP)
