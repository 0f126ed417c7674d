add_library(saxpy SHARED saxpy.hip)
set_source_files_properties(saxpy.hip PROPERTIES LANGUAGE ${kernel_language})
target_include_directories(saxpy PUBLIC ../include)
set_target_properties(saxpy PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})

install(TARGETS saxpy
        RUNTIME COMPONENT runtime
        LIBRARY COMPONENT runtime NAMELINK_COMPONENT dev
        ARCHIVE COMPONENT dev)
install(FILES ../include/saxpy.h TYPE INCLUDE COMPONENT dev)
