# Builds the tests without Bazel, whose toolchains are for Linux. ci/systems/run drives it.
#
# Each folder of mcxt/test becomes a program, with every *_test file that left_out.txt does not
# name. It is linked with mcxt.c in two variants, and with the shared library that a project gets
# from add_subdirectory.
cmake_minimum_required(VERSION 3.19)
project(mcxt_systems LANGUAGES C)
enable_testing()

set(TARGET_TAGS "" CACHE STRING "The words by which left_out.txt knows this target")
set(CMOCKA_SOURCE "" CACHE PATH "cmocka's source, if the system has no library of it")

get_filename_component(root "${PROJECT_SOURCE_DIR}/../.." ABSOLUTE)
set(tests "${root}/mcxt/test")
set(THREADS_PREFER_PTHREAD_FLAG ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_CXX_STANDARD 17)
set(strict -g1 -Wall -Wextra -Werror)

include(left_out.cmake)
file(GLOB_RECURSE test_files CONFIGURE_DEPENDS RELATIVE "${tests}" "${tests}/*_test.c" "${tests}/*_test.cc")
apply_left_out(test_files left_out_arguments)
if(test_files MATCHES "\\.cc")
  enable_language(CXX)
endif()

# ---- The library

add_subdirectory("${root}" checkout)
get_target_property(sources libmcxt SOURCES)
file(GLOB headers CONFIGURE_DEPENDS RELATIVE "${root}" "${root}/*/*.h")
file(GLOB_RECURSE layer_headers CONFIGURE_DEPENDS RELATIVE "${root}" "${root}/mcxt/*.h")
list(FILTER layer_headers EXCLUDE REGEX "^mcxt/(test|bench|examples)/")
list(FILTER headers EXCLUDE REGEX "^bazel-")
list(APPEND sources ${headers} ${layer_headers})
list(TRANSFORM sources PREPEND "${root}/" OUTPUT_VARIABLE source_paths)
find_package(Python3 REQUIRED)
add_custom_command(
  OUTPUT "${PROJECT_BINARY_DIR}/mcxt.c"
  COMMAND Python3::Interpreter ci/package/amalgamate.py "${PROJECT_BINARY_DIR}" ${sources}
  DEPENDS ${source_paths} "${root}/ci/package/amalgamate.py" "${root}/ci/package/gnu_source.h"
  WORKING_DIRECTORY "${root}")
add_custom_target(two_files DEPENDS "${PROJECT_BINARY_DIR}/mcxt.c")

foreach(variant release checking)
  add_library(${variant} STATIC "${PROJECT_BINARY_DIR}/mcxt.c")
  add_dependencies(${variant} two_files)
  target_compile_options(${variant} PRIVATE ${strict})
endforeach()
target_compile_options(release PRIVATE -O2)
target_compile_options(checking PRIVATE -Og -DMEMORY_CONTEXT_CHECKING -fno-omit-frame-pointer)

# ---- What the tests share

if(CMOCKA_SOURCE)
  add_library(cmocka STATIC "${CMOCKA_SOURCE}/src/cmocka.c")
  target_include_directories(cmocka SYSTEM PUBLIC "${CMOCKA_SOURCE}/include")
  target_compile_options(cmocka PRIVATE -w)
  target_compile_definitions(cmocka PRIVATE
    _GNU_SOURCE HAVE_GCC_THREAD_LOCAL_STORAGE HAVE_INTTYPES_H HAVE_SIGNAL_H HAVE_STRINGS_H
    $<$<NOT:$<BOOL:${WIN32}>>:HAVE_SIGLONGJMP HAVE_STRSIGNAL>)
else()
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(installed_cmocka REQUIRED IMPORTED_TARGET cmocka)
  add_library(cmocka ALIAS PkgConfig::installed_cmocka)
endif()

add_library(test_settings INTERFACE)
target_compile_definitions(test_settings INTERFACE _GNU_SOURCE)
target_compile_options(test_settings INTERFACE ${strict})
target_include_directories(test_settings INTERFACE "${root}" "${root}/mcxt/include")
target_link_libraries(test_settings INTERFACE cmocka -pthread)

set(support entry_points.c harness.c support.c concurrent/crew.c inspect/capture.c)
list(TRANSFORM support PREPEND "${tests}/")
if(WIN32)
  list(APPEND support windows/child.c windows/posix.c)
  target_include_directories(test_settings INTERFACE windows)
  target_compile_options(test_settings INTERFACE "SHELL:-include ${PROJECT_SOURCE_DIR}/windows/posix.h")
else()
  list(APPEND support "${tests}/child.c" "${tests}/shmem/segments.c")
endif()
if(APPLE)
  target_compile_options(test_settings INTERFACE "SHELL:-include ${PROJECT_SOURCE_DIR}/macos/posix.h")
endif()

# ---- The programs

function(set_variant target variant)
  target_link_libraries(${target} PUBLIC test_settings)
  if(variant STREQUAL checking)
    target_compile_definitions(${target} PRIVATE MEMORY_CONTEXT_CHECKING)
  else()
    target_compile_options(${target} PRIVATE -Og)
  endif()
endfunction()

function(add_program name variant library)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE support_${variant} ${library} test_settings)
  if(NOT WIN32)
    # So that dladdr can name the tests' functions.
    set_target_properties(${name} PROPERTIES ENABLE_EXPORTS ON)
  endif()
  add_test(NAME ${name} COMMAND ${name} ${left_out_arguments})
  set_tests_properties(${name} PROPERTIES TIMEOUT 300)
endfunction()

# Sorts the files by program. One that looks inside the library can't use the shared one.
set(programs "")
foreach(file IN LISTS test_files)
  get_filename_component(program "unit/${file}" DIRECTORY)
  string(REGEX REPLACE "^unit/" "" program "${program}")
  string(MAKE_C_IDENTIFIER "${program}" program)
  list(APPEND programs ${program})
  file(STRINGS "${tests}/${file}" private_includes REGEX "^#include \"mcxt/")
  list(FILTER private_includes EXCLUDE REGEX "mcxt/test/")
  if(private_includes)
    list(APPEND ${program}_private "${tests}/${file}")
  else()
    list(APPEND ${program}_public "${tests}/${file}")
  endif()
endforeach()
list(REMOVE_DUPLICATES programs)

foreach(variant release checking)
  add_library(support_${variant} STATIC ${support})
  set_variant(support_${variant} ${variant})
  foreach(program IN LISTS programs)
    # That folder tests what release lacks.
    if(program STREQUAL debug AND variant STREQUAL release)
      continue()
    endif()
    set(objects "")
    foreach(part public private)
      if(${program}_${part})
        add_library(${program}_${variant}_${part} OBJECT ${${program}_${part}})
        set_variant(${program}_${variant}_${part} ${variant})
        list(APPEND objects $<TARGET_OBJECTS:${program}_${variant}_${part}>)
      endif()
    endforeach()
    add_program(${program}_${variant} ${variant} ${variant} ${objects})
    if(variant STREQUAL release AND ${program}_public)
      add_program(${program}_shared release mcxt::mcxt $<TARGET_OBJECTS:${program}_release_public>)
    endif()
  endforeach()
endforeach()

if("big-endian" IN_LIST TARGET_TAGS)
  foreach(variant release checking)
    target_compile_options(${variant} PRIVATE -g)
    add_executable(subject_${variant} "${tests}/debugger/subject.c")
    target_include_directories(subject_${variant} PRIVATE "${root}/mcxt/include")
    target_compile_options(subject_${variant} PRIVATE -g -D_GNU_SOURCE)
    target_link_libraries(subject_${variant} PUBLIC ${variant} -static)
    # Given the target Python3::Interpreter, CMake would run it in the emulator.
    add_test(NAME gdb_${variant}
      COMMAND "${Python3_EXECUTABLE}" "${PROJECT_SOURCE_DIR}/emulated_gdb_test.py"
        "${root}/mcxt/debugger/mcxt_gdb.py" $<TARGET_FILE:subject_${variant}> ${CMAKE_CROSSCOMPILING_EMULATOR})
    set_tests_properties(gdb_${variant} PROPERTIES TIMEOUT 300)
  endforeach()
endif()
