// The converter as a Python module. It takes the command's flags, so that both have one parser.
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "failure.hpp"
#include "job.hpp"
#include "onnx2lite/version.hpp"
#include "run.hpp"

namespace nb = nanobind;
using namespace onnx2lite;
using namespace onnx2lite::command;

namespace {

/// Name, ONNX's element type, shape and bytes.
using PythonArray = std::tuple<std::string, int, std::vector<std::int64_t>, nb::bytes>;

std::vector<std::string> texts_of(const std::vector<nb::bytes>& arguments) {
  std::vector<std::string> texts;
  texts.reserve(arguments.size());
  for (const nb::bytes& argument : arguments) texts.emplace_back(argument.c_str(), argument.size());
  return texts;
}

/// Writes straight into a bytes object.
class BytesSink final : public Sink {
 public:
  bool begin(std::uint64_t size) override {
    const nb::gil_scoped_acquire lock;
    bytes = nb::steal(PyBytes_FromStringAndSize(nullptr, static_cast<Py_ssize_t>(size)));
    if (!bytes.is_valid()) throw nb::python_error();
    next_ = PyBytes_AsString(bytes.ptr());
    return true;
  }

  bool write(Bytes piece) override {
    next_ = std::copy(piece.begin(), piece.end(), next_);
    return true;
  }

  nb::object bytes = nb::none();

 private:
  char* next_ = nullptr;
};

nb::tuple convert(const nb::bytes& path, const std::optional<nb::bytes>& model,
                  const std::vector<nb::bytes>& flags,
                  const std::optional<nb::callable>& next_samples) {
  std::optional<Settings> settings = parse_flags(texts_of(flags));
  if (!settings || !settings->models.empty() || !settings->output.empty() ||
      !settings->report.empty() || !settings->c_source.empty() ||
      !settings->saved_statistics.empty() || settings->lists_ops || settings->emits_opset ||
      settings->dumps_ir) {
    throw Failure("options that print or write files belong to the command", Failure::kWrongUsage);
  }
  const bool is_dry_run = settings->is_dry_run;
  const Path file = std::filesystem::u8path(path.c_str());
  const auto bytes_given =
      model ? std::optional(Bytes(model->c_str(), model->size())) : std::nullopt;
  std::vector<PythonArray> held;
  SampleFiles samples;
  samples.source = [&](View<TensorDescription> /*inputs*/) {
    const nb::gil_scoped_acquire lock;
    held = nb::cast<std::vector<PythonArray>>((*next_samples)());
    std::vector<SampleArray> arrays;
    arrays.reserve(held.size());
    for (const auto& [name, type, shape, bytes] : held)
      arrays.push_back(
          {name, static_cast<ElementType>(type), shape, {bytes.c_str(), bytes.size()}});
    return arrays;
  };
  settings->options.progress = [](const Progress& /*progress*/) {
    const nb::gil_scoped_acquire lock;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    return true;
  };
  BytesSink sink;
  std::string report;
  {
    const nb::gil_scoped_release unlock;
    Job job(std::move(*settings), file, bytes_given);
    job.use_report();
    if (next_samples) job.use_samples(samples);
    const bool is_converted = job.run(is_dry_run ? nullptr : &sink).ok();
    report = job.report();
    if (!is_converted && report == "null\n") throw std::bad_alloc();
  }
  return nb::make_tuple(sink.bytes, report);
}

}  // namespace

NB_MODULE(_native, module) {  // NOLINT(performance-unnecessary-value-param)
  module.attr("version") = ONNX2LITE_VERSION_STRING;
  nb::register_exception_translator([](const std::exception_ptr& thrown, void* /*payload*/) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Failure& failure) {
      const nb::object message = nb::steal(PyUnicode_DecodeFSDefault(failure.what()));
      PyErr_SetObject(failure.status == Failure::kWrongUsage ? PyExc_ValueError : PyExc_OSError,
                      message.ptr());
    }
  });
  module.def("convert", convert, nb::arg(), nb::arg().none(), nb::arg(), nb::arg().none());
  module.def("run", [](const std::vector<nb::bytes>& arguments) {
    clean_up_on_interrupt();
    return run(texts_of(arguments));
  });
}
