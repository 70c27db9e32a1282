# Compiles through ccache if it is installed. Paths are made relative, so checkouts share results.
find_program(ANYSIZE_CCACHE ccache)
if(ANYSIZE_CCACHE AND PROJECT_IS_TOP_LEVEL)
    foreach(language CXX CUDA)
        if(NOT DEFINED CMAKE_${language}_COMPILER_LAUNCHER)
            set(CMAKE_${language}_COMPILER_LAUNCHER "${CMAKE_COMMAND}" -E env
                "CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}" "${ANYSIZE_CCACHE}")
        endif()
    endforeach()
endif()
