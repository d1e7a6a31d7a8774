# Source this file, and programs find Tutti's NCCL, RCCL and HCCL. The folder may be moved.

if [ -n "${BASH_SOURCE:-}" ]; then
  tutti_compat=$BASH_SOURCE
elif [ -n "${ZSH_VERSION:-}" ]; then
  tutti_compat=$0
else
  # Other shells do not name the file that they are reading, but they hold it open.
  read -r tutti_process tutti_compat </proc/self/stat
  tutti_compat=$(readlink /proc/"$tutti_process"/fd/* | grep '/compat/env\.sh$' | tail -n 1) || true
  unset tutti_process
fi

if [ -n "$tutti_compat" ]; then
  tutti_compat=$(dirname "$(readlink -f "$tutti_compat")")
  export PATH="$tutti_compat/bin${PATH:+:$PATH}"
  export LD_LIBRARY_PATH="$tutti_compat/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
  export LIBRARY_PATH="$tutti_compat/lib/stubs${LIBRARY_PATH:+:$LIBRARY_PATH}"
  export CPATH="$tutti_compat/include${CPATH:+:$CPATH}"
  export PKG_CONFIG_PATH="$tutti_compat/lib/pkgconfig${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH}"
  export CMAKE_PREFIX_PATH="$tutti_compat${CMAKE_PREFIX_PATH:+:$CMAKE_PREFIX_PATH}"
  export ASCEND_HOME_PATH="$tutti_compat" ROCM_PATH="$tutti_compat" HIP_PATH="$tutti_compat"
  export CUDA_HOME="$tutti_compat" CUDA_PATH="$tutti_compat" NCCL_HOME="$tutti_compat"
  export CUDACXX="$tutti_compat/bin/nvcc" HIPCXX="$tutti_compat/llvm/bin/clang++"
  unset tutti_compat
else
  echo "env.sh: this shell does not say where the file lies; source it from bash, or use tutti run --compat" >&2
  false
fi
