#pragma once

#include <c10/core/Device.h>

#include <string>

namespace unseen {

/// "cuda" is the first GPU, whose libraries are loaded only now, since they slow every start. All else is the CPU.
c10::Device open_device(const std::string& name);

}  // namespace unseen
