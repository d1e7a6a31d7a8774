# Only code that times calls is optimised. The rest reads options, starts processes and writes reports, and would
# double the time of a first build.
add_compile_options(-O0)

tutti_layer(cli/common USES plan LINKS tutti PkgConfig::hwloc)
tutti_layer(cli/run USES cli/common bootstrap watchdog)
tutti_layer(cli/mpi USES cli/run)
tutti_layer(cli/bench USES cli/run select)
tutti_layer(cli/check USES cli/common bootstrap select)
tutti_layer(cli/explain USES cli/check)
tutti_layer(cli/tune USES cli/bench cli/check LINKS PkgConfig::pcre2)
tutti_layer(cli/doctor USES cli/run kernels select)
tutti_layer(cli/status USES cli/common watchdog)
tutti_layer(cli/trace USES cli/common)

target_compile_definitions(tutti_cli_common PRIVATE TUTTI_BIN_TO_LIB="${bin_to_lib}")
# Reading the output must vectorise.
target_compile_options(tutti_cli_bench PRIVATE -O3)
set_source_files_properties(bench/report.cpp PROPERTIES COMPILE_OPTIONS -O0)

add_executable(tutti_command main.cpp)
target_link_libraries(tutti_command PRIVATE
  tutti_cli_doctor tutti_cli_explain tutti_cli_mpi tutti_cli_status tutti_cli_trace tutti_cli_tune CLI11::CLI11)
set_target_properties(tutti_command PROPERTIES OUTPUT_NAME tutti)
