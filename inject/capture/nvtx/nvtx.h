// NVTX's function tables, implemented here: CUPTI's own do nothing without a driver.
//
// NVTX asks the injected library to fill its tables, and then calls brick for each range and mark.
// Those go to the calling thread's recorder. A mark in the domain "brick" is instead a request from
// <brick/brick.h> or the Python module: directive.h parses it, and annotations.h carries it out.
// NCCL describes its collectives in payloads, which nccl_payloads.h reads.
#pragma once

#include <cstdint>

namespace brick::capture {

// Each library of the host has its own copy of NVTX, which asks once, on any thread.
void FillNvtxTables(const void* (*get_export_table)(uint32_t));

// `module_info` is an nvtxExtModuleInfo_t.
void FillNvtxExtension(void* module_info);

}  // namespace brick::capture
