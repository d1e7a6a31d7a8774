# tutti_view(NAME VARIABLE) makes an include path that holds nothing but NAME: a link to the subfolder of the current
# folder that has NAME's last part.
function(tutti_view name variable)
  string(REPLACE / _ flat ${name})
  set(view ${PROJECT_BINARY_DIR}/layers/${flat})
  cmake_path(GET name FILENAME folder)
  cmake_path(GET name PARENT_PATH parent)
  file(MAKE_DIRECTORY ${view}/${parent})
  if(NOT EXISTS ${view}/${name})
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${folder} ${view}/${name} SYMBOLIC)
  endif()
  set(${variable} ${view} PARENT_SCOPE)
endfunction()

# tutti_layer(NAME [USES layers...] [FOLDERS subfolders...] [LINKS libraries...]) builds the files of one folder. NAME
# is what its includes begin with, such as net or cli/run, whose targets are tutti_net and tutti_cli_run.
#
# A layer can include only itself and the layers that it uses: it has its own view, and inherits theirs.
function(tutti_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "" "USES;FOLDERS;LINKS")
  tutti_view(${name} view)
  cmake_path(GET name FILENAME folder)
  string(REPLACE / _ target tutti_${name})

  list(TRANSFORM layer_FOLDERS REPLACE .+ ${folder}/\\0/*.cpp)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp ${layer_FOLDERS})
  list(TRANSFORM layer_USES REPLACE / _)
  list(TRANSFORM layer_USES PREPEND tutti_)
  add_library(${target} STATIC ${sources})
  target_include_directories(${target} PUBLIC ${view} ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(${target} PUBLIC ${layer_USES} ${layer_LINKS})
endfunction()
