# The `_native` module, once for each distinct Python among the gdbs in CUDAEXT_GDB.
# Leaves the targets in `module_targets` and their Python versions in `module_pythons`.

set(default_gdb gdb)
if(NOT "$ENV{GDB}" STREQUAL "")
  set(default_gdb "$ENV{GDB}")
endif()
set(CUDAEXT_GDB "${default_gdb}" CACHE STRING "The gdbs to build the module for, as a list")

# Only pybind11's headers are used: its CMake package would look for a Python of its own choice.
set(pybind11_hints)
foreach(python ${Python_EXECUTABLE} ${PROJECT_BINARY_DIR}/venv/bin/python
               ${PROJECT_SOURCE_DIR}/build/venv/bin/python python3)
  execute_process(
    COMMAND ${python} -c "import pybind11; print(pybind11.get_include())"
    OUTPUT_VARIABLE hint OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  list(APPEND pybind11_hints ${hint})
endforeach()
# pybind11/conduit/ tells version 3 from the older one that distributions ship.
find_path(CUDAEXT_PYBIND11_INCLUDE pybind11/conduit/pybind11_platform_abi_id.h
          HINTS ${pybind11_hints})
if(NOT CUDAEXT_PYBIND11_INCLUDE)
  message(FATAL_ERROR "Found no pybind11 3. Run scripts/setup --minimal, or pip install pybind11, "
                      "or set CUDAEXT_PYBIND11_INCLUDE.")
endif()

set(question "import sysconfig as s; print('cudaext', s.get_python_version(), \
s.get_config_var('EXT_SUFFIX'), s.get_config_var('INCLUDEPY'))")
set(module_targets)
set(module_pythons)
foreach(gdb IN LISTS CUDAEXT_GDB)
  # A build front end points these at its own Python, which need not be gdb's.
  execute_process(
    COMMAND ${CMAKE_COMMAND} -E env --unset=PYTHONPATH --unset=PYTHONHOME
            ${gdb} -nx -batch -ex "python ${question}"
    OUTPUT_VARIABLE answer ERROR_VARIABLE complaint)
  if(NOT answer MATCHES "cudaext ([0-9.]+) ([^ ]+) ([^\n]+)")
    message(FATAL_ERROR "Cannot ask \"${gdb}\" about its Python: ${complaint}"
                        "Set GDB or CUDAEXT_GDB to a gdb that was built with Python.")
  endif()
  set(python_version ${CMAKE_MATCH_1})
  set(suffix ${CMAKE_MATCH_2})
  set(python_include ${CMAKE_MATCH_3})
  if(NOT EXISTS ${python_include}/Python.h)
    message(FATAL_ERROR "${gdb} uses Python ${python_version}, but ${python_include} has no "
                        "Python.h. On Debian and Ubuntu:\n"
                        "  sudo apt-get install libpython${python_version}-dev")
  endif()

  string(MAKE_C_IDENTIFIER "native${suffix}" target)
  if(TARGET ${target})
    continue()
  endif()
  message(STATUS "Module for ${gdb}: Python ${python_version}, _native${suffix}")
  add_library(${target} MODULE ${binding_sources})
  target_include_directories(${target} SYSTEM PRIVATE ${CUDAEXT_PYBIND11_INCLUDE} ${python_include})
  target_link_libraries(${target} PRIVATE cudaext_core)
  target_link_options(${target} PRIVATE -Wl,--version-script=${CMAKE_CURRENT_LIST_DIR}/module.map)
  set_target_properties(
    ${target}
    PROPERTIES PREFIX "" OUTPUT_NAME _native SUFFIX ${suffix}
               LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/python
               CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON
               INSTALL_RPATH_USE_LINK_PATH ON)
  list(APPEND module_targets ${target})
  list(APPEND module_pythons ${python_version})
endforeach()
add_custom_target(modules DEPENDS ${module_targets} cudaext-engine cudaext-recorder)
