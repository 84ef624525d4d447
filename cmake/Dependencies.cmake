# Finds what the library links, for our own build and for a project that uses the installed library.

# The folder of a Python package, which is not imported.
function(find_wheel package result)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c
      "import importlib.util as u; print(u.find_spec('${package}').submodule_search_locations[0])"
    OUTPUT_VARIABLE folder OUTPUT_STRIP_TRAILING_WHITESPACE RESULT_VARIABLE failed ERROR_QUIET)
  if(failed)
    message(FATAL_ERROR "${Python_EXECUTABLE} has no '${package}' package. Run `make`, or: pip install ${package}")
  endif()
  set(${result} ${folder} PARENT_SCOPE)
endfunction()

if(NOT UNSEEN_TORCH_DIR)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)
  find_wheel(torch UNSEEN_TORCH_DIR)
endif()
# The wheel's own TorchConfig.cmake demands a CUDA toolkit and links libraries that slow every start.
add_library(torch::cpu INTERFACE IMPORTED)
target_include_directories(torch::cpu INTERFACE ${UNSEEN_TORCH_DIR}/include)
target_link_libraries(torch::cpu INTERFACE ${UNSEEN_TORCH_DIR}/lib/libtorch_cpu.so ${UNSEEN_TORCH_DIR}/lib/libc10.so)

find_package(OpenMP REQUIRED COMPONENTS CXX)
if(UNSEEN_BUNDLE)
  include(${CMAKE_CURRENT_LIST_DIR}/Bundle.cmake)
  return()
endif()

find_package(PkgConfig REQUIRED)
find_package(CURL REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(ZLIB REQUIRED)
find_package(LibArchive REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(tomlplusplus 3 REQUIRED)
pkg_check_modules(hwy REQUIRED IMPORTED_TARGET libhwy>=1.0.3)
pkg_check_modules(vips REQUIRED IMPORTED_TARGET vips>=8.14)
if(UNSEEN_HDF5)
  pkg_check_modules(hdf5 REQUIRED IMPORTED_TARGET hdf5>=1.10)
endif()

# A wheel takes the headers from the system, but links a libvips that has GLib inside it and needs nothing under the GPL.
add_library(unseen::vips INTERFACE IMPORTED)
if(UNSEEN_VIPS_LIBRARY)
  target_include_directories(unseen::vips INTERFACE ${vips_INCLUDE_DIRS})
  target_link_libraries(unseen::vips INTERFACE ${UNSEEN_VIPS_LIBRARY})
else()
  target_link_libraries(unseen::vips INTERFACE PkgConfig::vips)
endif()
