add_executable(decode-cubin decode_cubin.cpp)
target_link_libraries(decode-cubin PRIVATE cudaext_core)
set_target_properties(decode-cubin PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
