find_library(CMOCKA cmocka REQUIRED)

# Each test_*.c is a program. Every other file here is support code that any of them may use.
file(GLOB tests CONFIGURE_DEPENDS test_*.c)
file(GLOB support CONFIGURE_DEPENDS *.c)
list(FILTER support EXCLUDE REGEX "/test_[^/]*$")

add_library(test_support STATIC ${support})
target_include_directories(test_support PUBLIC ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(test_support PUBLIC _GNU_SOURCE)
target_link_libraries(test_support PUBLIC lanewise_static ${CMOCKA} Threads::Threads m)

foreach(path ${tests})
  get_filename_component(name ${path} NAME_WE)
  add_executable(${name} ${path})
  target_link_libraries(${name} PRIVATE test_support)
  add_test(NAME ${name} COMMAND ${name})
endforeach()

target_link_options(test_failures PRIVATE LINKER:--wrap=mmap,--wrap=mprotect,--wrap=pthread_create)

# Drivers leak.
set_tests_properties(test_devices PROPERTIES ENVIRONMENT ASAN_OPTIONS=detect_leaks=0)

add_subdirectory(fake_cuda)
add_subdirectory(declarations)
