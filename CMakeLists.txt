cmake_minimum_required(VERSION 3.22)

file(STRINGS pyproject.toml version_line REGEX "^version = " LIMIT_COUNT 1)
string(REGEX MATCH "[0-9.]+" version "${version_line}")
project(cudaext VERSION ${version} DESCRIPTION "Debug CUDA kernels in stock gdb" LANGUAGES CXX)

option(CUDAEXT_TESTS "Build the native tests and the fake driver" OFF)
option(CUDAEXT_FUZZ "Build the libFuzzer programs (needs clang)" OFF)
option(CUDAEXT_MODULE "Build the Python module for each gdb in CUDAEXT_GDB" ON)
option(CUDAEXT_WERROR "Treat warnings as errors" OFF)
set(CUDAEXT_SANITIZE "" CACHE STRING "Value of -fsanitize=, such as address,undefined or thread")

include(scripts/cmake/compiler.cmake)
include(scripts/cmake/dependencies.cmake)

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} native/*.cpp)
list(FILTER core_sources EXCLUDE REGEX "^native/(bindings|main|recorder)/")
add_library(cudaext_core STATIC ${core_sources})
set_source_files_properties(
  native/symbols/dwarf_reader.cpp PROPERTIES COMPILE_DEFINITIONS CUDAEXT_LIBDWARF="${libdwarf}")
target_include_directories(cudaext_core PUBLIC native)
target_include_directories(
  cudaext_core SYSTEM PUBLIC ${CUDAEXT_DEBUGGER_INCLUDE} ${CUDAEXT_DWARF_INCLUDE}
                             ${CUDAEXT_CEREAL_INCLUDE})
target_link_libraries(
  cudaext_core PUBLIC ${CUDAEXT_ELF_LIBRARY} Threads::Threads ${CMAKE_DL_LIBS})

add_executable(cudaext-engine native/main/engine_main.cpp)
target_link_libraries(cudaext-engine PRIVATE cudaext_core)
set_target_properties(
  cudaext-engine PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/python
                            INSTALL_RPATH_USE_LINK_PATH ON)

if(CUDAEXT_MODULE)
  file(GLOB recorder_sources CONFIGURE_DEPENDS native/recorder/*.cpp)
  add_library(cudaext-recorder MODULE ${recorder_sources})
  target_include_directories(cudaext-recorder PRIVATE native)
  target_compile_options(cudaext-recorder PRIVATE -fno-exceptions -fno-sanitize=all)
  target_link_options(cudaext-recorder PRIVATE -fno-sanitize=all LINKER:--as-needed,-z,defs,-z,nodelete)
  target_link_libraries(cudaext-recorder PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
  set_target_properties(
    cudaext-recorder PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/python
                                CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)

  file(GLOB binding_sources CONFIGURE_DEPENDS native/bindings/*.cpp)
  include(scripts/cmake/module.cmake)
  include(scripts/cmake/install.cmake)
endif()

if(CUDAEXT_TESTS OR CUDAEXT_FUZZ)
  add_subdirectory(tests/native/support)
  add_subdirectory(tests/fuzz)
endif()
if(CUDAEXT_TESTS)
  enable_testing()
  add_subdirectory(tests/architectures)
  add_subdirectory(tests/fake)
  add_subdirectory(tests/native)
endif()
