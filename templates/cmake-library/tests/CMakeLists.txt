add_executable(saxpy-test saxpy_test.hip)
set_source_files_properties(saxpy_test.hip PROPERTIES LANGUAGE ${kernel_language})
target_link_libraries(saxpy-test PRIVATE saxpy)
set_target_properties(saxpy-test PROPERTIES INSTALL_RPATH "$ORIGIN/../${CMAKE_INSTALL_LIBDIR}")

install(TARGETS saxpy-test COMPONENT tests)
