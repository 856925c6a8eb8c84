# The library as its users get it. These take the compiler's flags, which may name a sanitizer.
add_test(NAME package_exports COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/exports.sh $<TARGET_FILE:lanewise>
                                      $<TARGET_FILE:lanewise_static> ${PROJECT_SOURCE_DIR}/include)
add_test(NAME package_install COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/install.sh ${PROJECT_BINARY_DIR}
                                      ${PROJECT_SOURCE_DIR})
set_tests_properties(package_install PROPERTIES ENVIRONMENT
                                                "CC=${CMAKE_C_COMPILER};CFLAGS=${CMAKE_C_FLAGS}")
add_test(NAME package_subproject COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/subproject.sh ${PROJECT_SOURCE_DIR})
