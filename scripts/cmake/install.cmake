# Every install holds the same `cudaext` directory: the package, the modules, the engine, the
# recorder and plugin/.

if(SKBUILD)
  set(package cudaext)
else()
  set(package lib/cudaext/cudaext)
  install(PROGRAMS ${CMAKE_CURRENT_LIST_DIR}/launcher.py DESTINATION bin RENAME cudaext)
  install(FILES README.md gdbinit.sample DESTINATION share/doc/cudaext OPTIONAL)
  install(DIRECTORY docs DESTINATION share/doc/cudaext)
endif()
install(TARGETS ${module_targets} cudaext-engine cudaext-recorder LIBRARY DESTINATION ${package}
        RUNTIME DESTINATION ${package})
install(DIRECTORY python/cudaext/ DESTINATION ${package} PATTERN __pycache__ EXCLUDE)
install(DIRECTORY plugin DESTINATION ${package} PATTERN __pycache__ EXCLUDE)

# A user cannot write bytecode under a system prefix, and without it the plugin takes twice as
# long to load. It is checked by hash, since packing and copying a tree change its times.
if(NOT SKBUILD)
  foreach(gdb IN LISTS CUDAEXT_GDB)
    install(CODE "set(gdb [[${gdb}]])\nset(package ${package})")
    install(CODE [[
      execute_process(
        COMMAND ${CMAKE_COMMAND} -E env "PACKAGE=$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/${package}"
                ${gdb} -nx -batch -ex "python import compileall, os, py_compile" -ex
                "python compileall.compile_dir(os.environ['PACKAGE'], ddir='cudaext', quiet=1, \
                 invalidation_mode=py_compile.PycInvalidationMode.CHECKED_HASH)")
    ]])
  endforeach()
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The cudaext developers")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# The module is linked to no libpython, so dpkg-shlibdeps cannot see that it needs one version.
list(GET module_pythons 0 python_version)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "gdb (>= 13), python3 (>= 3.10), libpython${python_version}")
# Nor can it see libdwarf, which is opened at run time.
execute_process(COMMAND dpkg-query -S ${libdwarf} OUTPUT_VARIABLE owner ERROR_QUIET)
if(owner MATCHES "^([^:]+):")
  string(APPEND CPACK_DEBIAN_PACKAGE_DEPENDS ", ${CMAKE_MATCH_1}")
endif()
set(CPACK_DEBIAN_PACKAGE_CONFLICTS gdb-minimal)
include(CPack)
