# Inputs and harnesses that the GoogleTest suite shares with the fuzzer.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(test_support STATIC ${sources})
target_include_directories(test_support PUBLIC ..)
target_compile_definitions(test_support PRIVATE DUMP_DIRECTORY="${PROJECT_SOURCE_DIR}/tests/dumps")
find_package(ZLIB REQUIRED)
target_link_libraries(test_support PUBLIC cudaext_core ZLIB::ZLIB)
