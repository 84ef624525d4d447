#pragma once

namespace unseen::cli {

/// Keeps the memory of freed tensors for the next ones, so that its pages do not fault again.
void keep_freed_memory();

/// Much the same for a process that is not ours, whose allocator and settings stay as they are.
void keep_some_freed_memory();

}  // namespace unseen::cli
