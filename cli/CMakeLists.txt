add_library(tutti_job STATIC job/compat.cpp job/cores.cpp job/port.cpp job/processes.cpp job/relay.cpp job/roles.cpp)
target_compile_definitions(tutti_job PRIVATE TUTTI_BIN_TO_LIB="${bin_to_lib}")
target_include_directories(tutti_job PUBLIC .)
target_link_libraries(tutti_job PUBLIC tutti_transport PkgConfig::hwloc)

add_library(tutti_measure STATIC measure/issue.cpp measure/report.cpp measure/sweep.cpp measure/workload.cpp)
target_include_directories(tutti_measure PUBLIC .)
target_link_libraries(tutti_measure PUBLIC tutti tutti_check PRIVATE nlohmann_json::nlohmann_json)

add_executable(tutti_command main.cpp bench.cpp check.cpp run.cpp)
target_link_libraries(tutti_command PRIVATE tutti_job tutti_measure tutti_select CLI11::CLI11)
set_target_properties(tutti_command PROPERTIES OUTPUT_NAME tutti)

# The two header-only libraries are slow to optimise and never hot; reading the output must vectorise.
set_source_files_properties(main.cpp measure/report.cpp PROPERTIES COMPILE_OPTIONS -O0)
set_source_files_properties(measure/workload.cpp PROPERTIES COMPILE_OPTIONS -O3)
