# The GPU kernels are a file beside the library, so that nothing but they waits for nvcc.
set(kernel_file tutti/kernels-${PROJECT_VERSION}.fatbin)
target_compile_definitions(tutti_cuda PRIVATE TUTTI_KERNEL_FILE="${kernel_file}")

# The drop-in layer has an nvcc too, which makes no kernels.
function(is_nvidias result nvcc)
  if(nvcc MATCHES tutti/compat/bin)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()
find_program(TUTTI_NVCC nvcc PATHS /usr/local/cuda/bin VALIDATOR is_nvidias)
if(NOT TUTTI_WITH_CUDA OR NOT TUTTI_NVCC OR CMAKE_CROSSCOMPILING OR TUTTI_SANITIZERS)
  return()
endif()

set(kernels ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/${kernel_file})
set(workings ${PROJECT_BINARY_DIR}/gpu_kernels)
file(MAKE_DIRECTORY ${workings} ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/tutti)
# A test reads the report and the PTX.
# Later GPUs compile the PTX. A fused multiply-add would round once where the processor's kernels round twice.
add_custom_command(OUTPUT ${kernels}
  COMMAND ${TUTTI_NVCC} -std=c++20 -fatbin --fmad=false -I${PROJECT_SOURCE_DIR}/src
          -I${PROJECT_SOURCE_DIR}/include
          -gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_80,code=sm_90
          -gencode=arch=compute_80,code=compute_80 --resource-usage
          --keep --keep-dir=${workings} -MD -MF ${workings}/entries.d
          -o ${kernels} ${PROJECT_SOURCE_DIR}/src/cuda/kernels/entries.cu
          2> ${workings}/report.txt || ! cat ${workings}/report.txt
  DEPENDS ${PROJECT_SOURCE_DIR}/src/cuda/kernels/entries.cu
  DEPFILE ${workings}/entries.d
  COMMENT "Compiling the GPU kernels for sm_80 and sm_90"
  VERBATIM)
add_custom_target(gpu_kernels ALL DEPENDS ${kernels})
install(FILES ${kernels} DESTINATION ${CMAKE_INSTALL_LIBDIR}/tutti)
if(SKBUILD)
  install(FILES ${kernels} DESTINATION tutticcl/lib/tutti COMPONENT wheel)
endif()
