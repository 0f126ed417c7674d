# KPACK_COMPAT: links the library that lets split binaries run on a HIP runtime without kpack.

# Adds `items` to the link of each target in and below `directory`. The linker takes the library only
# where there is device code.
function(_kpack_link_below directory items)
  get_property(targets DIRECTORY "${directory}" PROPERTY BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_property(type TARGET ${target} PROPERTY TYPE)
    if(type MATCHES "EXECUTABLE|SHARED|MODULE")
      set_property(TARGET ${target} APPEND PROPERTY LINK_LIBRARIES ${items})
    elseif(type MATCHES "STATIC")
      # This puts it after that library on the command line.
      foreach(item IN LISTS items)
        set_property(TARGET ${target} APPEND PROPERTY INTERFACE_LINK_LIBRARIES "$<BUILD_INTERFACE:${item}>")
      endforeach()
    endif()
  endforeach()
  get_property(subdirectories DIRECTORY "${directory}" PROPERTY SUBDIRECTORIES)
  foreach(subdirectory IN LISTS subdirectories)
    _kpack_link_below("${subdirectory}" "${items}")
  endforeach()
endfunction()

# Takes an installed libkpack_compat.a, or has `helper` build one.
function(_kpack_link_compat helper)
  if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
    message(FATAL_ERROR "KPACK_COMPAT works only on Linux")
  endif()
  find_library(KPACK_COMPAT_LIBRARY libkpack_compat.a)
  set(command "${helper}" cmake compat "${CMAKE_BINARY_DIR}/kpack-compat" "${CMAKE_COMMAND}")
  if(KPACK_COMPAT_LIBRARY)
    list(PREPEND command "${CMAKE_COMMAND}" -E env "KPACK_COMPAT_LIBRARY=${KPACK_COMPAT_LIBRARY}")
  else()
    message(STATUS "KPack: building the compatibility library with Cargo")
  endif()
  execute_process(COMMAND ${command} "${KPACK_RUST_TARGET}" OUTPUT_VARIABLE items COMMAND_ERROR_IS_FATAL ANY)
  _kpack_link_below("${CMAKE_CURRENT_BINARY_DIR}" "${items}")
endfunction()
