find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

add_executable(cuda-program program/cuda_program.cpp)
target_link_libraries(cuda-program PRIVATE ${CMAKE_DL_LIBS})
target_compile_options(cuda-program PRIVATE -fno-sanitize=all)
target_link_options(cuda-program PRIVATE -fno-sanitize=all)

file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
add_executable(native_tests ${sources})
target_link_libraries(native_tests PRIVATE test_support GTest::gmock GTest::gtest_main)
target_compile_definitions(
  native_tests PRIVATE SOURCE_DIRECTORY="${PROJECT_SOURCE_DIR}" BUILD_DIRECTORY="${PROJECT_BINARY_DIR}")
add_dependencies(native_tests cuda-program cudaext-engine fake-gpu)
# Optimising the tests themselves takes far longer than it saves.
target_compile_options(native_tests PRIVATE -O0)
set_target_properties(native_tests cuda-program PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
gtest_discover_tests(native_tests DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 300)
