// Who shares the work on large weights.
#pragma once

namespace onnx2lite {

/// Runs tasks side by side, on threads.hpp's threads or on a pool of your own.
class Workers {
 public:
  using Task = void (*)(const void* context, int index);

  /// Calls `task` for each index below `count`, in any order, and returns when all are done. No
  /// task throws or allocates.
  virtual void run(int count, Task task, const void* context) = 0;

 protected:
  ~Workers() = default;
};

}  // namespace onnx2lite
