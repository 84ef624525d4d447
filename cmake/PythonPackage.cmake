# The Python package, laid out under python/ in the build folder so that it can be imported from there.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_wheel(nanobind nanobind_dir)
find_package(nanobind REQUIRED CONFIG PATHS ${nanobind_dir}/cmake NO_DEFAULT_PATH)

set(staging ${PROJECT_BINARY_DIR}/python)
file(GLOB binding_sources CONFIGURE_DEPENDS src/python/*.cpp)
nanobind_add_module(core NOMINSIZE NB_SUPPRESS_WARNINGS ${binding_sources})
compile_in_batches(core src)
target_link_libraries(core PRIVATE unseen_program)
target_link_options(core PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${staging}/_unseen INSTALL_RPATH $ORIGIN/../torch/lib)

file(GLOB python_sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/python python/*.py python/*/*.py python/*/py.typed)
file(MAKE_DIRECTORY ${staging}/unseen ${staging}/_unseen)
foreach(source IN LISTS python_sources)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/python/${source} ${staging}/${source} SYMBOLIC)
endforeach()

file(STRINGS ${UNSEEN_TORCH_DIR}/version.py torch_version REGEX "^__version__")
string(REGEX MATCH "[0-9]+\\.[0-9]+" torch_version "${torch_version}")
file(CONFIGURE OUTPUT ${staging}/_unseen/built.py CONTENT [[
VERSION = "${PROJECT_VERSION}"
TORCH = "${torch_version}"
]])

set(generated ${staging}/unseen/commands.py ${staging}/unseen/commands.pyi ${staging}/_unseen/core.pyi)
add_custom_command(OUTPUT ${generated} DEPENDS core scripts/write_python_api.py VERBATIM
  COMMAND ${Python_EXECUTABLE} -B ${PROJECT_SOURCE_DIR}/scripts/write_python_api.py ${staging})
add_custom_target(unseen_python ALL DEPENDS ${generated})

if(SKBUILD)
  install(TARGETS core LIBRARY DESTINATION _unseen)
  install(FILES python/_unseen_command.py DESTINATION .)
  install(FILES ${staging}/_unseen/built.py ${staging}/_unseen/core.pyi DESTINATION _unseen)
  install(FILES ${staging}/unseen/commands.py ${staging}/unseen/commands.pyi DESTINATION unseen)
endif()
