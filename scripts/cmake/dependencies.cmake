# The libraries and headers that native/ needs.

find_package(Threads REQUIRED)
find_library(CUDAEXT_ELF_LIBRARY elf)
find_library(CUDAEXT_DWARF_LIBRARY dwarf)
find_path(CUDAEXT_DWARF_INCLUDE libdwarf.h PATH_SUFFIXES libdwarf-2 libdwarf-0 libdwarf)
find_path(CUDAEXT_CEREAL_INCLUDE cereal/cereal.hpp)
if(NOT CUDAEXT_ELF_LIBRARY OR NOT CUDAEXT_DWARF_LIBRARY OR NOT CUDAEXT_DWARF_INCLUDE
   OR NOT CUDAEXT_CEREAL_INCLUDE)
  message(FATAL_ERROR "libdwarf, libelf or cereal is missing. On Debian and Ubuntu:\n"
                      "  sudo apt-get install libdwarf-dev libelf-dev libcereal-dev")
endif()
# libdwarf is opened at run time, by its versioned name; dwarf_reader.cpp says why.
execute_process(COMMAND ${CMAKE_OBJDUMP} -p ${CUDAEXT_DWARF_LIBRARY} OUTPUT_VARIABLE headers)
string(REGEX MATCH "SONAME +([^\n]+)" unused "${headers}")
cmake_path(REPLACE_FILENAME CUDAEXT_DWARF_LIBRARY ${CMAKE_MATCH_1} OUTPUT_VARIABLE libdwarf)

# Sets `result` to whether `directory` holds both debugger headers, in a version that we compile
# against. Other versions name the entries of the API table differently.
function(cudaext_headers_usable directory result)
  set(${result} FALSE PARENT_SCOPE)
  if(EXISTS "${directory}/cudadebugger.h" AND EXISTS "${directory}/cudacoredump.h")
    file(STRINGS "${directory}/cudadebugger.h" lines REGEX "define CUDBG_API_VERSION_M")
    if(lines MATCHES "MAJOR +13[ \t]" AND lines MATCHES "MINOR +[01][ \t]")
      set(${result} TRUE PARENT_SCOPE)
    endif()
  endif()
endfunction()

function(cudaext_find_headers result)
  find_program(nvcc nvcc NO_CACHE)
  set(toolkits ${CUDAToolkit_ROOT} $ENV{CUDA_HOME} $ENV{CUDA_PATH})
  if(nvcc)
    file(REAL_PATH ${nvcc} nvcc)
    get_filename_component(toolkit ${nvcc}/../.. ABSOLUTE)
    list(APPEND toolkits ${toolkit})
  endif()
  list(APPEND toolkits /usr/local/cuda)
  list(TRANSFORM toolkits APPEND /extras/Debugger/include)
  set(fetched ${PROJECT_BINARY_DIR}/deps/include)
  foreach(directory ${toolkits} ${PROJECT_SOURCE_DIR}/build/deps/include ${fetched})
    cudaext_headers_usable(${directory} usable)
    if(usable)
      set(${result} ${directory} PARENT_SCOPE)
      return()
    endif()
  endforeach()
  # pip has already gone to the network for the build's requirements, the fetcher's among them.
  if(SKBUILD)
    message(STATUS "Fetching NVIDIA's debugger headers from conda-forge's cuda-gdb package")
    execute_process(
      COMMAND ${Python_EXECUTABLE} ${PROJECT_SOURCE_DIR}/scripts/conda_fetch.py headers ${fetched})
    set(${result} ${fetched} PARENT_SCOPE)
  endif()
endfunction()

set(CUDAEXT_DEBUGGER_INCLUDE "$ENV{CUDAEXT_DEBUGGER_INCLUDE}"
    CACHE PATH "Directory of cudadebugger.h and cudacoredump.h, from CUDA 13.0 or 13.1")
set(headers "${CUDAEXT_DEBUGGER_INCLUDE}")
if(NOT headers)
  cudaext_find_headers(headers)
endif()
cudaext_headers_usable("${headers}" usable)
if(NOT usable)
  message(
    FATAL_ERROR
      "Found no cudadebugger.h and cudacoredump.h of CUDA 13.0 or 13.1 "
      "(CUDAEXT_DEBUGGER_INCLUDE is \"${CUDAEXT_DEBUGGER_INCLUDE}\"). In a checkout,\n"
      "  scripts/setup --minimal\n"
      "fetches them into build/deps/include. Or set CUDAEXT_DEBUGGER_INCLUDE to the "
      "extras/Debugger/include directory of such a toolkit.")
endif()
set_property(CACHE CUDAEXT_DEBUGGER_INCLUDE PROPERTY VALUE ${headers})
