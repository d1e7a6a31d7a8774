# Only code that times calls is optimised. The rest reads options, starts processes and writes reports, and would
# double the time of a first build.
add_library(tutti_job STATIC
  job/compat.cpp job/cores.cpp job/outputs.cpp job/port.cpp job/processes.cpp job/relay.cpp job/roles.cpp)
target_compile_definitions(tutti_job PRIVATE TUTTI_BIN_TO_LIB="${bin_to_lib}")
target_compile_options(tutti_job PRIVATE -Og)
target_include_directories(tutti_job PUBLIC .)
target_link_libraries(tutti_job PUBLIC tutti_bootstrap tutti_watchdog PkgConfig::hwloc)

add_library(tutti_measure STATIC measure/expert_load.cpp measure/issue.cpp measure/sweep.cpp measure/workload.cpp)
target_include_directories(tutti_measure PUBLIC .)
target_link_libraries(tutti_measure PUBLIC tutti tutti_check)
# Reading the output must vectorise.
target_compile_options(tutti_measure PRIVATE -O3)

add_library(tutti_workbench OBJECT
  check.cpp explain.cpp measure/report.cpp workbench/census.cpp workbench/counts.cpp workbench/full_proof.cpp
  workbench/influence.cpp workbench/links.cpp workbench/pictures.cpp workbench/refusal.cpp workbench/rival.cpp
  workbench/scenario.cpp)
add_library(tutti_tuning OBJECT
  own_ranks.cpp run.cpp tune.cpp tuning/calibration.cpp tuning/reading.cpp tuning/standings.cpp tuning/sweeper.cpp
  tuning/table_maker.cpp tuning/trial_run.cpp tuning/variants.cpp)
add_library(tutti_diagnosis OBJECT
  diagnosis/host_checkup.cpp diagnosis/live_segments.cpp diagnosis/settings_checkup.cpp diagnosis/trace_file.cpp
  diagnosis/trace_runs.cpp diagnosis/variables.cpp doctor.cpp status.cpp trace.cpp)
target_link_libraries(tutti_diagnosis PUBLIC tutti_kernels)
foreach(part tutti_workbench tutti_tuning tutti_diagnosis)
  target_compile_options(${part} PRIVATE -O0)
  target_link_libraries(${part} PUBLIC tutti_job tutti_measure tutti_select)
endforeach()
target_link_libraries(tutti_tuning PUBLIC PkgConfig::pcre2)

add_executable(tutti_command main.cpp bench.cpp bench_models.cpp tuning/contest.cpp)
target_link_libraries(tutti_command PRIVATE tutti_diagnosis tutti_tuning tutti_workbench CLI11::CLI11)
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0)
set_target_properties(tutti_command PROPERTIES OUTPUT_NAME tutti)
