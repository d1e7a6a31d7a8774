# scikit-build-core configures this. The component "wheel" is all that goes into one.
find_package(nanobind CONFIG REQUIRED)

set(CMAKE_UNITY_BUILD OFF)
nanobind_add_module(_core STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS
  native/call_log.cpp native/calls.cpp native/communicators.cpp native/dlpack_capsules.cpp native/dlpack_reader.cpp
  native/exit_status.cpp native/experts.cpp native/group_table.cpp native/memory.cpp native/module.cpp
  native/streams.cpp native/torch_arguments.cpp
  native/torch_calls.cpp native/waiting.cpp native/watchdog.cpp native/xla/abi.cpp native/xla/bindings.cpp
  native/xla/calls.cpp native/xla/collectives.cpp native/xla/job.cpp native/xla/members.cpp native/xla/outcome.cpp)
target_link_libraries(_core PRIVATE tutti)
set_target_properties(_core PROPERTIES INSTALL_RPATH $ORIGIN/lib UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
# The newer kind of run path hides the interpreter's. conda's torch would then find the system's libstdc++ loaded.
target_link_options(_core PRIVATE LINKER:--disable-new-dtags)

# jaxlib looks up every name of MPI in the extension. Those in capitals are constants.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS native/xla/unused_names.txt)
file(READ native/xla/unused_names.txt names)
string(REGEX MATCHALL "[A-Za-z0-9_]+" names "${names}")
list(TRANSFORM names REPLACE .+ "TUTTI_UNUSED_FUNCTION(\\0)" REGEX [a-z])
list(TRANSFORM names REPLACE .+ "TUTTI_UNUSED_CONSTANT(\\0)" REGEX "^[A-Z0-9_]+$")
list(JOIN names "\n" names)
file(CONFIGURE OUTPUT generated/xla_unused_names.inc CONTENT "${names}\n")
target_include_directories(_core PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)

# A wheel holds no links, so the library's file has the name that the loader looks for.
set_target_properties(tutti PROPERTIES VERSION ${PROJECT_VERSION_MAJOR})
install(TARGETS _core DESTINATION tutticcl COMPONENT wheel)
install(TARGETS tutti LIBRARY DESTINATION tutticcl/lib COMPONENT wheel NAMELINK_SKIP)
install(TARGETS tutti_command DESTINATION tutticcl/bin COMPONENT wheel)

# The wheel carries these libraries, or code from their headers.
set(notices ${SKBUILD_METADATA_DIR}/licenses/bundled)
foreach(package libboost1.74-dev libcli11-dev libfmt-dev libhwloc-dev libhwy-dev libpcre2-dev libpugixml-dev libssl-dev libudev1 nlohmann-json3-dev
        rapidjson-dev)
  install(FILES /usr/share/doc/${package}/copyright DESTINATION ${notices}/${package} COMPONENT wheel OPTIONAL)
endforeach()
file(GLOB nanobind_licenses ${nanobind_DIR}/../../nanobind-*.dist-info/licenses/*)
install(FILES ${nanobind_licenses} DESTINATION ${notices}/nanobind COMPONENT wheel)
