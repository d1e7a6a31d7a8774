# Builds the examples that need only an installed Tutti:
#
#   cmake -S examples -B build/examples -DCMAKE_PREFIX_PATH=$PREFIX && cmake --build build/examples
cmake_minimum_required(VERSION 3.25)
project(TuttiExamples LANGUAGES C CXX)

if(NOT TARGET Tutti::tutti)
  find_package(Tutti REQUIRED)
endif()
set(CMAKE_CXX_STANDARD 20)

foreach(source experts.c reduce_scatter.c average.cpp grid.cpp id_in_a_file.cpp one_sided.cpp overlap.cpp ring.cpp
               ring_plan.cpp run_plan.cpp)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE Tutti::tutti)
endforeach()
