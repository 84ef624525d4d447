# Finds what we take from Python wheels, without importing them.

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

# The wheel's own TorchConfig.cmake demands a CUDA toolkit and links libraries that slow every start.
find_wheel(torch torch_dir)
add_library(torch::cpu INTERFACE IMPORTED)
target_include_directories(torch::cpu INTERFACE ${torch_dir}/include)
target_link_libraries(torch::cpu INTERFACE ${torch_dir}/lib/libtorch_cpu.so ${torch_dir}/lib/libc10.so)
target_compile_definitions(torch::cpu INTERFACE AT_PER_OPERATOR_HEADERS TORCH_ASSERT_ONLY_METHOD_OPERATORS)

find_wheel(timm timm_dir)
