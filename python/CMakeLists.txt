find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)

file(GLOB sources CONFIGURE_DEPENDS extension/*.c)
python_add_library(lanewise_python MODULE ${sources})
set_target_properties(lanewise_python PROPERTIES OUTPUT_NAME _core SUFFIX .abi3.so)
target_compile_definitions(lanewise_python PRIVATE Py_LIMITED_API=0x030B0000)
target_link_libraries(lanewise_python PRIVATE lanewise_static Python::NumPy)

# CPython's type slots hold functions as void pointers.
target_compile_options(lanewise_python PRIVATE -Wno-pedantic)

# Another copy of the library in the process must not stand in for this one.
target_link_options(lanewise_python PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:--exclude-libs,ALL>)

install(TARGETS lanewise_python DESTINATION lanewise COMPONENT python EXCLUDE_FROM_ALL)
if(SKBUILD)
  install(TARGETS lanewise_cli DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
endif()
