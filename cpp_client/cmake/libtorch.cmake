# Defines the target `libtorch`, from TORCH_ROOT or else from the torch of Python_EXECUTABLE.
#
# Not find_package(Torch): that demands a CUDA toolkit for a CUDA wheel, though we compile no CUDA,
# and it defines a protobuf target of its own that hides the real one.

set(TORCH_ROOT "" CACHE PATH "A LibTorch folder, which holds include/ and lib/")
if(NOT TORCH_ROOT)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c
            "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])"
    OUTPUT_VARIABLE TORCH_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
if(NOT EXISTS ${TORCH_ROOT}/lib/libtorch_cpu.so)
  message(FATAL_ERROR "No LibTorch. Install torch with pip, or give -DTORCH_ROOT=FOLDER.")
endif()

add_library(libtorch INTERFACE)
target_include_directories(libtorch SYSTEM INTERFACE
                           ${TORCH_ROOT}/include ${TORCH_ROOT}/include/torch/csrc/api/include)
target_link_libraries(libtorch INTERFACE ${TORCH_ROOT}/lib/libtorch_cpu.so ${TORCH_ROOT}/lib/libc10.so)
if(EXISTS ${TORCH_ROOT}/lib/libtorch_cuda.so)
  # It registers its kernels when it is loaded, and nothing of ours names it.
  target_link_libraries(libtorch INTERFACE
    -Wl,--push-state,--no-as-needed ${TORCH_ROOT}/lib/libtorch_cuda.so -Wl,--pop-state)
  target_link_options(libtorch INTERFACE -Wl,--allow-shlib-undefined)
endif()
