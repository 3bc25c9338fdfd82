if(CUDAEXT_FUZZ)
  add_executable(fuzzer fuzzer.cpp)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
  set_target_properties(fuzzer PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
else()
  # Without libFuzzer it cannot be linked, but it is still compiled and linted.
  add_library(fuzzer OBJECT fuzzer.cpp)
endif()
target_link_libraries(fuzzer PRIVATE test_support)
