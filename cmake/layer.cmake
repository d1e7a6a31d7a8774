# tutti_layer(NAME USES layers... SOURCES files... [LINKS libraries...]) builds src/NAME.
#
# A layer can include only itself and the layers that it uses: its include path is a directory that
# holds nothing but a link to its own folder, and it inherits the paths of those layers.
function(tutti_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "" "USES;SOURCES;LINKS")
  set(view ${PROJECT_BINARY_DIR}/layers/${name})
  file(MAKE_DIRECTORY ${view})
  if(NOT EXISTS ${view}/${name})
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/src/${name} ${view}/${name} SYMBOLIC)
  endif()

  list(TRANSFORM layer_SOURCES PREPEND ${PROJECT_SOURCE_DIR}/src/${name}/)
  list(TRANSFORM layer_USES PREPEND tutti_)
  add_library(tutti_${name} STATIC ${layer_SOURCES})
  target_include_directories(tutti_${name} PUBLIC ${view} ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(tutti_${name} PUBLIC ${layer_USES} ${layer_LINKS})
endfunction()
