# A project of its own that uses an installed anysize:
#   cmake -S examples/cpp -B build/examples -DCMAKE_PREFIX_PATH=/where/it/is/installed
cmake_minimum_required(VERSION 3.22)
project(anysize_examples LANGUAGES CXX)
enable_testing()

find_package(anysize 0.1 REQUIRED)

add_executable(multiply multiply.cpp)
target_link_libraries(multiply PRIVATE anysize::anysize)
add_test(NAME multiply COMMAND multiply)

if(anysize_WITH_CUDA)
    add_executable(device_buffers device_buffers.cpp)
    target_link_libraries(device_buffers PRIVATE anysize::anysize CUDA::cudart_static)
    add_test(NAME device_buffers COMMAND device_buffers)
    set_tests_properties(device_buffers PROPERTIES SKIP_REGULAR_EXPRESSION "^Skipped")
endif()
