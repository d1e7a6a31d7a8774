# Without AddressSanitizer these would see little, so other builds only list them for the linter.
add_library(fuzz_parsers OBJECT EXCLUDE_FROM_ALL
  text_parsers.cpp wire_parsers.cpp ${PROJECT_SOURCE_DIR}/cli/trace/trace_file.cpp)
target_include_directories(fuzz_parsers PUBLIC .. PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(fuzz_parsers PRIVATE TUTTI_EXAMPLES="${PROJECT_SOURCE_DIR}/examples")
target_link_libraries(fuzz_parsers PUBLIC tutti_comm)

if(TUTTI_SANITIZERS MATCHES fuzzer)
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libclang_rt.fuzzer_no_main-${CMAKE_SYSTEM_PROCESSOR}.a
    OUTPUT_VARIABLE driver OUTPUT_STRIP_TRAILING_WHITESPACE)
  add_executable(fuzz main.cpp)
  target_link_libraries(fuzz PRIVATE fuzz_parsers ${driver})
elseif(TUTTI_SANITIZERS MATCHES address)
  tutti_test_program(parser_tests LABEL core SOURCES findings_test.cpp LINKS fuzz_parsers)
else()
  target_sources(fuzz_parsers PRIVATE findings_test.cpp main.cpp)
endif()
