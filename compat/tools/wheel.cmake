# Sends whatever this folder and those below it install into the Python package instead.
set(CMAKE_INSTALL_LIBDIR tutticcl/lib)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME wheel)

function(compat_replace_links)
  install(CODE "
    set(ENV{CC} [[${CMAKE_C_COMPILER}]])
    set(ENV{READELF} [[${CMAKE_READELF}]])
    execute_process(COMMAND_ERROR_IS_FATAL ANY COMMAND bash [[${CMAKE_CURRENT_FUNCTION_LIST_DIR}/replace-links]]
      \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/${CMAKE_INSTALL_LIBDIR}/tutti\")")
endfunction()

# Rules run in their order, and this must be the last.
cmake_language(DEFER CALL compat_replace_links)
