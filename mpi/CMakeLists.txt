# No MPI is needed to build this: library/ knows the binary interfaces, and finds the program's at run time.
add_compile_options(-fno-semantic-interposition -fno-plt)

# Shells and children inherit the preloaded library, so it depends on nothing but libc.
set(preload_view ${PROJECT_BINARY_DIR}/layers/mpi_preload)
tutti_view(${preload_view} mpi/preload)
add_library(tutti_mpi SHARED preload/exports.cpp preload/loaded_objects.cpp)
target_include_directories(tutti_mpi PRIVATE ${preload_view})
target_compile_options(tutti_mpi PRIVATE -fno-exceptions -fno-sanitize=all)
target_link_options(tutti_mpi PRIVATE LINKER:--as-needed -fno-sanitize=all)

tutti_layer(mpi/library LINKS tutti fmt::fmt ${CMAKE_DL_LIBS})
target_include_directories(tutti_mpi_library PUBLIC ${preload_view})
tutti_layer(mpi/comm USES mpi/library)
tutti_layer(mpi/calls USES mpi/comm)

add_library(tutti_mpi_collectives MODULE $<TARGET_OBJECTS:tutti_mpi_calls>)
target_link_libraries(tutti_mpi_collectives PRIVATE tutti_mpi_comm)
set_target_properties(tutti_mpi_collectives PROPERTIES INSTALL_RPATH $ORIGIN LINKER_LANGUAGE CXX)
add_dependencies(tutti_mpi tutti_mpi_collectives)

if(SKBUILD)
  install(TARGETS tutti_mpi tutti_mpi_collectives DESTINATION tutticcl/lib COMPONENT wheel)
else()
  install(TARGETS tutti_mpi tutti_mpi_collectives DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
