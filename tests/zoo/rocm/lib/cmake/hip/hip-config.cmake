# Stands in for ROCm's package, for clang with no ROCm.
cmake_path(SET rocm NORMALIZE "${CMAKE_CURRENT_LIST_DIR}/../../..")
add_library(hip::amdhip64 SHARED IMPORTED)
set_target_properties(hip::amdhip64 PROPERTIES IMPORTED_LOCATION "${rocm}lib/libamdhip64.so.7")

list(TRANSFORM GPU_TARGETS PREPEND --offload-arch= OUTPUT_VARIABLE architectures)
add_library(hip::device INTERFACE IMPORTED)
target_compile_options(hip::device INTERFACE -xhip -nogpuinc -nogpulib --no-offload-new-driver ${architectures})
target_include_directories(hip::device INTERFACE "${rocm}include")
target_link_libraries(hip::device INTERFACE hip::amdhip64)
