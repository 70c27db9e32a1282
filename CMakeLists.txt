cmake_minimum_required(VERSION 3.30)
project(anysize VERSION 0.1.0 LANGUAGES CXX)

set(ANYSIZE_CUDA AUTO CACHE STRING "Build the CUDA back end: AUTO, ON or OFF")
option(ANYSIZE_PYTHON "Build the Python extension" OFF)
option(ANYSIZE_TESTS "Build the C++ tests" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
find_package(fmt REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp src/*.cu)
set(cuda_sources ${sources})
list(FILTER cuda_sources INCLUDE REGEX "/src/[a-z]+/cuda/[^/]+$")
list(REMOVE_ITEM sources ${cuda_sources})

add_library(anysize STATIC ${sources})
add_library(anysize::anysize ALIAS anysize)
target_compile_features(anysize PUBLIC cxx_std_20)
target_include_directories(anysize
    PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>
    PRIVATE src)
target_compile_definitions(anysize PRIVATE ANYSIZE_VERSION="${PROJECT_VERSION}")
target_compile_options(anysize PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-Wall -Wextra>)
target_link_libraries(anysize
    PRIVATE Threads::Threads ZLIB::ZLIB $<BUILD_LOCAL_INTERFACE:fmt::fmt-header-only>)

include(cmake/Cuda.cmake)

if(ANYSIZE_PYTHON)
    add_subdirectory(python/bindings)
endif()
if(ANYSIZE_TESTS)
    enable_testing()
    add_subdirectory(tests/cpp)
endif()
