# tutti_layer(NAME [USES layers...] [FOLDERS subfolders...] [LINKS libraries...]) builds the files of src/NAME.
#
# A layer can include only itself and the layers that it uses: its include path is a directory that
# holds nothing but a link to its own folder, and it inherits the paths of those layers.
function(tutti_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "" "USES;FOLDERS;LINKS")
  set(view ${PROJECT_BINARY_DIR}/layers/${name})
  file(MAKE_DIRECTORY ${view})
  if(NOT EXISTS ${view}/${name})
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/src/${name} ${view}/${name} SYMBOLIC)
  endif()

  list(TRANSFORM layer_FOLDERS REPLACE .+ ${name}/\\0/*.cpp)
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cpp ${layer_FOLDERS})
  list(TRANSFORM layer_USES PREPEND tutti_)
  add_library(tutti_${name} STATIC ${sources})
  target_include_directories(tutti_${name} PUBLIC ${view} ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(tutti_${name} PUBLIC ${layer_USES} ${layer_LINKS})
endfunction()
