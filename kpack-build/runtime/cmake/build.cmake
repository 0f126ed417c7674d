# Builds this crate's C interface into the library OUTPUT. Run it with `cmake -P`.
# SONAME, RUST_TARGET and the tools LINKER, OBJCOPY and AR are optional.
cmake_minimum_required(VERSION 3.21)

# Runs a command that must succeed.
function(run)
  execute_process(COMMAND ${ARGN} WORKING_DIRECTORY "${CMAKE_CURRENT_LIST_DIR}/.." COMMAND_ERROR_IS_FATAL ANY)
endfunction()

cmake_path(GET OUTPUT PARENT_PATH folder)
find_program(CARGO cargo PATHS "$ENV{HOME}/.cargo/bin" REQUIRED)
set(cargo "${CARGO}" rustc --quiet --profile runtime --features c-api --target-dir "${folder}/cargo")
if(RUST_TARGET)
  list(APPEND cargo --target ${RUST_TARGET})
endif()
set(built "${folder}/cargo/${RUST_TARGET}/runtime")

if(OUTPUT MATCHES "[.]dll$")
  run(${cargo} --crate-type cdylib -- "-Clink-arg=/OUT:${OUTPUT}"
      "-Clink-arg=/IMPLIB:${folder}/rocm_kpack.lib")
elseif(OUTPUT MATCHES "[.]lib$")
  run(${cargo} --crate-type staticlib)
  run("${CMAKE_COMMAND}" -E copy "${built}/kpack_runtime.lib" "${OUTPUT}")
elseif(SONAME)
  run(${cargo} --crate-type cdylib -- -Clink-arg=-Wl,-soname,${SONAME})
  run("${CMAKE_COMMAND}" -E copy "${built}/libkpack_runtime.so" "${OUTPUT}")
else()
  run(${cargo} --crate-type staticlib)
  # One object, with only our own names left global, cannot clash with another zstd or Rust library.
  find_program(LINKER ld REQUIRED)
  find_program(OBJCOPY objcopy REQUIRED)
  find_program(AR ar REQUIRED)
  file(STRINGS "${CMAKE_CURRENT_LIST_DIR}/../include/rocm_kpack/kpack.h" names REGEX "^KPACK_API ")
  string(REGEX MATCHALL "kpack_[a-z_]+[(]" names "${names}")
  string(REPLACE "(" "" names "${names}")
  list(TRANSFORM names PREPEND --undefined=)
  run("${LINKER}" -r --gc-sections --force-group-allocation ${names} "${built}/libkpack_runtime.a" -o "${built}/all.o")
  run("${OBJCOPY}" --wildcard -G kpack_* -R .llvmbc -R .llvmcmd --strip-unneeded "${built}/all.o")
  file(REMOVE "${built}/all.a")
  run("${AR}" rcsD "${built}/all.a" "${built}/all.o")
  run("${CMAKE_COMMAND}" -E copy "${built}/all.a" "${OUTPUT}")
endif()
