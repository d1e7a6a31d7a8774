# tutti_view(VIEW NAME) fills the directory VIEW with nothing but NAME: a link to the subfolder of the current folder
# that NAME ends in.
function(tutti_view view name)
  cmake_path(GET name FILENAME folder)
  cmake_path(GET name PARENT_PATH parent)
  file(MAKE_DIRECTORY ${view}/${parent})
  if(NOT EXISTS ${view}/${name})
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${folder} ${view}/${name} SYMBOLIC)
  endif()
endfunction()

# tutti_layer(NAME [USES layers...] [FOLDERS subfolders...] [LINKS libraries...]) builds the files of one folder. NAME
# is what its includes begin with, such as net or cli/run, whose targets are tutti_net and tutti_cli_run.
#
# A layer can include only itself and the layers that it uses: it has its own view, and inherits theirs.
function(tutti_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "" "USES;FOLDERS;LINKS")
  string(REPLACE / _ flat ${name})
  set(target tutti_${flat})
  set(view ${PROJECT_BINARY_DIR}/layers/${flat})
  tutti_view(${view} ${name})
  cmake_path(GET name FILENAME folder)

  list(TRANSFORM layer_FOLDERS REPLACE .+ ${folder}/\\0/*.cpp)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp ${layer_FOLDERS})
  list(TRANSFORM layer_USES REPLACE / _)
  list(TRANSFORM layer_USES PREPEND tutti_)
  add_library(${target} STATIC ${sources})
  target_include_directories(${target} PUBLIC ${view} ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(${target} PUBLIC ${layer_USES} ${layer_LINKS})
endfunction()
