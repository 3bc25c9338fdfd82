find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
add_executable(native_tests ${sources})
target_link_libraries(native_tests PRIVATE test_support GTest::gmock GTest::gtest_main)
# Optimising the tests themselves takes far longer than it saves.
target_compile_options(native_tests PRIVATE -O0)
set_target_properties(native_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
gtest_discover_tests(native_tests DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 300)
