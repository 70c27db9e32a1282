# Compiles through ccache if it is installed. Paths are made relative, so checkouts share results.
find_program(ANYSIZE_CCACHE ccache)
if(ANYSIZE_CCACHE AND PROJECT_IS_TOP_LEVEL)
    foreach(language CXX CUDA)
        if(NOT DEFINED CMAKE_${language}_COMPILER_LAUNCHER)
            set(CMAKE_${language}_COMPILER_LAUNCHER "${CMAKE_COMMAND}" -E env
                "CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}" CCACHE_SLOPPINESS=pch_defines,time_macros
                "${ANYSIZE_CCACHE}")
        endif()
    endforeach()
    # With that sloppiness, this lets it cache the files that use a precompiled header.
    add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:-fpch-preprocess>)
endif()
