#include "gpu/cuda_module.h"

#include <inttypes.h>
#include <string.h>

enum { JIT_ERROR_LOG = 5, JIT_ERROR_LOG_SIZE = 6 };

static void request_jit_log(CudaModule *module) {
    module->jit_options[0] = JIT_ERROR_LOG;
    module->jit_values[0] = module->jit_log;
    /* The driver reads a number from the pointer's own bits. The log's last byte stays zero. */
    uintptr_t log_size = sizeof module->jit_log - 1;
    module->jit_options[1] = JIT_ERROR_LOG_SIZE;
    memcpy(&module->jit_values[1], &log_size, sizeof log_size);
}

static lw_status check_compilation(const CudaModule *module, CuResult result) {
    if (result != 0 && module->jit_log[0]) {
        return lw_fail(LW_ERROR_DEVICE, "CUDA could not compile the kernel (error %d): %s", result,
                       module->jit_log);
    }
    return lw_cuda_check(module->driver, result, "compile the kernel");
}

lw_status lw_cuda_load_module(CudaModule *module, const CudaDriver *driver, const char *ptx,
                              PtxLaunch launch) {
    *module = (CudaModule){.driver = driver, .launch = launch};
    request_jit_log(module);
    CuResult result = driver->load_library(&module->library, ptx, module->jit_options,
                                           module->jit_values, 2, NULL, NULL, 0);
    if (result != 0) {
        return check_compilation(module, result);
    }
    result = driver->find_kernel(&module->kernel, module->library, PTX_ENTRY_POINT);
    if (result == 0) {
        CuFunction function;
        result = driver->kernel_function(&function, module->kernel);
    }
    if (result != 0) {
        lw_cuda_unload_module(module);
    }
    return check_compilation(module, result);
}

void lw_cuda_unload_module(CudaModule *module) {
    module->driver->unload_library(module->library);
}

lw_status lw_cuda_launch_module(const CudaModule *module, void *const *arguments,
                                size_t argument_count, uint64_t count, CuStream stream) {
    const CudaDriver *driver = module->driver;
    uint64_t blocks = (count - 1) / module->launch.block_elements + 1;
    if (blocks > INT32_MAX) {
        return lw_fail(LW_ERROR_LIMIT, "%" PRIu64 " elements are too many for one CUDA launch",
                       count);
    }
    void *parameters[3 + LW_MAX_OPERANDS]; /* the last may be the geometry and the patch */
    parameters[0] = &count;
    memcpy(parameters + 1, arguments, argument_count * sizeof *arguments);

    CuFunction function;
    CuResult result = driver->kernel_function(&function, module->kernel);
    if (result == 0) {
        result = driver->launch(function, (unsigned)blocks, 1, 1, module->launch.block_threads, 1,
                                1, 0, stream, parameters, NULL);
    }
    return lw_cuda_check(driver, result, "launch the kernel");
}
