# Finds the libraries that the build needs, and names all missing packages at once.
set(missing_on_debian "")
set(missing_on_fedora "")

macro(tutti_require found debian fedora)
  if(NOT ${found})
    string(APPEND missing_on_debian " ${debian}")
    string(APPEND missing_on_fedora " ${fedora}")
  endif()
endmacro()

find_package(fmt 9 QUIET)
tutti_require(fmt_FOUND libfmt-dev fmt-devel)
find_package(hwy 1.0.3 QUIET)
tutti_require(hwy_FOUND libhwy-dev highway-devel)
find_package(nlohmann_json 3.11 QUIET)
tutti_require(nlohmann_json_FOUND nlohmann-json3-dev json-devel)
find_package(pugixml 1.11 QUIET)
tutti_require(pugixml_FOUND libpugixml-dev pugixml-devel)

if(TUTTI_BUILD_COMMAND)
  find_package(CLI11 2.1 QUIET)
  tutti_require(CLI11_FOUND libcli11-dev cli11-devel)
  find_package(PkgConfig QUIET)
  tutti_require(PKG_CONFIG_FOUND pkg-config pkgconf-pkg-config)
  if(PKG_CONFIG_FOUND)
    pkg_check_modules(hwloc QUIET IMPORTED_TARGET GLOBAL hwloc>=2.1)
    pkg_check_modules(pcre2 QUIET IMPORTED_TARGET GLOBAL libpcre2-8)
  endif()
  tutti_require(hwloc_FOUND libhwloc-dev hwloc-devel)
  tutti_require(pcre2_FOUND libpcre2-dev pcre2-devel)
endif()

if(SKBUILD)
  find_package(Python 3.10 QUIET COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
  tutti_require(Python_FOUND python3-dev python3-devel)
endif()

if(missing_on_debian)
  message(FATAL_ERROR "Tutti needs packages that are missing or too old. Install them, and try again.\n"
    "  Debian, Ubuntu: apt-get install${missing_on_debian}\n"
    "  Fedora:         dnf install${missing_on_fedora}")
endif()
