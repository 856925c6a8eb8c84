add_executable(bandwidth bandwidth.c)
target_include_directories(bandwidth PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(bandwidth PRIVATE lanewise_static m)
set_target_properties(bandwidth PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_executable(fused_call fused_call.c plain_loops.c)
target_compile_options(fused_call PRIVATE -O2)
target_link_libraries(fused_call PRIVATE lanewise_static m)
set_target_properties(fused_call PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
