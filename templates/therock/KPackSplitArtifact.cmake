#[=======================================================================[.rst:
kpack_split_artifact
--------------------

Splits one artifact with kpack-build, with no Python in between.

.. code-block:: cmake

  kpack_split_artifact(<out_manifest> ARTIFACT_DIR <dir> OUTPUT_DIR <dir> PREFIX <name>_<component>
                       [DATABASES <preset>...] [GPU_TARGETS <target>...])

It sets ``<out_manifest>`` to the generic artifact's manifest, for a target to depend on.
#]=======================================================================]

# See the top of this file.
function(kpack_split_artifact out_manifest)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "ARTIFACT_DIR;OUTPUT_DIR;PREFIX" "DATABASES;GPU_TARGETS")
  if(DEFINED arg_UNPARSED_ARGUMENTS OR NOT arg_ARTIFACT_DIR OR NOT arg_OUTPUT_DIR OR NOT arg_PREFIX)
    message(FATAL_ERROR "kpack_split_artifact needs ARTIFACT_DIR, OUTPUT_DIR and PREFIX, and got: ${ARGN}")
  endif()
  if(NOT KPACK_BUILD_EXECUTABLE AND DEFINED ENV{KPACK_BUILD_EXECUTABLE})
    set(KPACK_BUILD_EXECUTABLE "$ENV{KPACK_BUILD_EXECUTABLE}")
  endif()
  find_program(KPACK_BUILD_EXECUTABLE kpack-build REQUIRED)
  if(arg_DATABASES)
    list(PREPEND arg_DATABASES --split-databases)
  endif()
  if(arg_GPU_TARGETS)
    list(PREPEND arg_GPU_TARGETS --gpu-targets)
  endif()

  set(manifest "${arg_OUTPUT_DIR}/${arg_PREFIX}_generic/artifact_manifest.txt")
  add_custom_command(
    OUTPUT "${manifest}"
    COMMAND "${KPACK_BUILD_EXECUTABLE}" rocm split_artifacts --artifact-dir "${arg_ARTIFACT_DIR}"
            --output-dir "${arg_OUTPUT_DIR}" --artifact-prefix "${arg_PREFIX}" ${arg_DATABASES} ${arg_GPU_TARGETS}
    DEPENDS "${arg_ARTIFACT_DIR}/artifact_manifest.txt" "${KPACK_BUILD_EXECUTABLE}"
    COMMENT "Splitting ${arg_PREFIX} by GPU target"
    VERBATIM)
  set(${out_manifest} "${manifest}" PARENT_SCOPE)
endfunction()
