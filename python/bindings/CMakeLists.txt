find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(
    COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
    OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

file(GLOB binding_sources CONFIGURE_DEPENDS *.cpp)
nanobind_add_module(_core NB_STATIC NB_SUPPRESS_WARNINGS ${binding_sources})
target_compile_definitions(_core PRIVATE ANYSIZE_VERSION="${PROJECT_VERSION}")
target_precompile_headers(_core PRIVATE <nanobind/nanobind.h>)
target_link_libraries(_core PRIVATE anysize::anysize anysize_internals)
install(TARGETS _core LIBRARY DESTINATION anysize COMPONENT python)
