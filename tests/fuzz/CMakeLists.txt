add_executable(fuzzer fuzzer.cpp)
target_link_libraries(fuzzer PRIVATE test_support)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
set_target_properties(fuzzer PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
