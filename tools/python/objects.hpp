// Python's objects and its lock, on the stable ABI of 3.10, which binding libraries do not serve.
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <memory>
#include <string>

namespace onnx2lite::python {

/// Thrown while an exception of Python's is set.
struct Raised {};

using Object = std::unique_ptr<PyObject, void (*)(PyObject*)>;

/// Takes over a new reference.
inline Object own(PyObject* object) {
  if (!object) throw Raised();
  return {object, Py_DecRef};
}

inline std::string_view view_of(PyObject* bytes) {
  char* data = nullptr;
  Py_ssize_t size = 0;
  if (PyBytes_AsStringAndSize(bytes, &data, &size) != 0) throw Raised();
  return {data, static_cast<std::size_t>(size)};
}

template <class Visit>
void for_each_item(PyObject* list, Visit visit) {
  const Py_ssize_t size = PyList_Size(list);
  if (size < 0) throw Raised();
  for (Py_ssize_t i = 0; i < size; ++i) visit(PyList_GetItem(list, i));
}

/// Lets other threads run while it lives.
class Unlocked {
 public:
  Unlocked() = default;
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked() { PyEval_RestoreThread(thread_); }

 private:
  PyThreadState* thread_ = PyEval_SaveThread();
};

/// Takes the lock back while it lives.
class Locked {
 public:
  Locked() = default;
  Locked(const Locked&) = delete;
  Locked& operator=(const Locked&) = delete;
  ~Locked() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_ = PyGILState_Ensure();
};

}  // namespace onnx2lite::python
