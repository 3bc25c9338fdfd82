cmake_minimum_required(VERSION 3.22)
project(cudaext_fake LANGUAGES CXX)

set(CUDAEXT_DEBUGGER_INCLUDE "" CACHE PATH "Directory of cudadebugger.h")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/fake)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/fake)
find_package(Threads REQUIRED)

# The libraries are loaded into programs that have no sanitizer runtime. Like the real ones they
# have no debug information, so that gdb treats their functions and globals the same way.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -O2 -g0 -fno-sanitize=all)
add_link_options(-fno-sanitize=all)
include_directories(.)
include_directories(SYSTEM ${CUDAEXT_DEBUGGER_INCLUDE})

add_executable(
  fake-gpu gpu/access.cpp gpu/application.cpp gpu/control.cpp gpu/debugger.cpp gpu/floating.cpp
           gpu/gpu.cpp gpu/inspection.cpp gpu/integer.cpp gpu/main.cpp gpu/memory.cpp
           gpu/module.cpp gpu/sass.cpp gpu/scheduler.cpp)

function(add_fake_library name version)
  add_library(fake_${name} SHARED ${ARGN})
  set_target_properties(fake_${name} PROPERTIES OUTPUT_NAME ${name} SUFFIX .so.${version})
  target_link_libraries(fake_${name} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
  add_dependencies(fake-gpu fake_${name})
endfunction()

add_fake_library(
  cuda 1 driver/client.cpp driver/cuda_api.cpp driver/debug_api.cpp driver/hooks.cpp
  driver/launch.cpp driver/library.cpp)
add_fake_library(cudadebugger 1 driver/engine.cpp)
add_fake_library(cudart 13 runtime/runtime.cpp)
target_link_options(
  fake_cuda PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/driver/exports.map)
target_link_options(
  fake_cudart PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/runtime/exports.map)
