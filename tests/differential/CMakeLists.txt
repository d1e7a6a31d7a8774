# It uses the public header alone, so LD_LIBRARY_PATH can put another release under it.
add_executable(differential arithmetic.cpp generator.cpp main.cpp model.cpp program.cpp runner.cpp)
target_link_libraries(differential PRIVATE tutti fmt::fmt)
add_test(NAME Differential COMMAND differential 10)
set_tests_properties(Differential PROPERTIES TIMEOUT 300 PROCESSORS 2)
