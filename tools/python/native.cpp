// The converter as a Python module. It takes the command's flags, so that both have one parser.
#include "objects.hpp"
// Python's header must come first.
#include <nlohmann/json.hpp>

#include "failure.hpp"
#include "flags.hpp"
#include "job_writer.hpp"
#include "messages.hpp"
#include "onnx2lite/driver/backends.hpp"
#include "onnx2lite/version.hpp"
#include "outputs.hpp"
#include "run.hpp"

using namespace onnx2lite;
using namespace onnx2lite::command;
using namespace onnx2lite::python;

namespace {

std::vector<std::string> texts_of(PyObject* list) {
  std::vector<std::string> texts;
  for_each_item(list, [&](PyObject* bytes) { texts.emplace_back(view_of(bytes)); });
  return texts;
}

PyObject* text_of(const nlohmann::json& json) {
  return PyUnicode_FromString(
      json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace).c_str());
}

/// The check converts several times, and writes files of its own.
Settings settings_for_check(PyObject* flags) {
  const std::optional<Settings> settings = parse_flags(texts_of(flags));
  if (!settings || !settings->models.empty() || !settings->output.empty() ||
      !settings->report.empty() || !settings->c_source.empty() ||
      !settings->saved_statistics.empty() || settings->lists_ops || settings->lists_rules ||
      settings->lists_keywords || settings->emits_opset || settings->dumps_ir) {
    throw Failure("options that print or write files belong to the command", Failure::kWrongUsage);
  }
  return *settings;
}

/// Samples in memory take the place of --calibration's path, under the same conditions.
Settings settings_for_conversion(PyObject* flags, bool has_samples_in_memory) {
  std::vector<std::string> arguments = texts_of(flags);
  if (has_samples_in_memory) arguments.emplace_back("--calibration=memory");
  std::optional<Settings> settings = parse_flags(arguments);
  if (!settings) throw Failure("--help and --version belong to the command", Failure::kWrongUsage);
  if (has_samples_in_memory) settings->samples.clear();
  return *settings;
}

/// Writes straight into a bytes object.
class BytesSink final : public Sink {
 public:
  bool begin(std::uint64_t size) override {
    const Locked lock;
    bytes = own(PyBytes_FromStringAndSize(nullptr, static_cast<Py_ssize_t>(size)));
    next_ = PyBytes_AsString(bytes.get());
    return true;
  }

  bool write(Bytes piece) override {
    next_ = std::copy(piece.begin(), piece.end(), next_);
    return true;
  }

  Object bytes = own(PyBytes_FromString(""));

 private:
  char* next_ = nullptr;
};

/// From a tuple of the name, NumPy's name of the type, the shape and the bytes.
SampleArray array_of(PyObject* tuple) {
  const char* name = nullptr;
  const char* type = nullptr;
  PyObject* shape = nullptr;
  PyObject* bytes = nullptr;
  if (PyArg_ParseTuple(tuple, "ssOO", &name, &type, &shape, &bytes) == 0) throw Raised();
  SampleArray array{name, element_type_named(type), {}, view_of(bytes)};
  if (array.type == ElementType::Undefined) {
    PyErr_Format(PyExc_TypeError, "a calibration sample must hold plain numbers, not %s", type);
    throw Raised();
  }
  for_each_item(shape, [&](PyObject* size) { array.shape.push_back(PyLong_AsLongLong(size)); });
  return array;
}

bool check_signals(const Progress& /*progress*/) {
  const Locked lock;
  if (PyErr_CheckSignals() != 0) throw Raised();
  return true;
}

void print_in_python(const std::string& text) {
  const Locked lock;
  PySys_FormatStdout("%s", text.c_str());
}

/// Gives the file, the report, and as JSON the lines of the warnings and errors.
PyObject* convert_model(PyObject* arguments) {
  const char* path = nullptr;
  PyObject* model = nullptr;
  PyObject* flags = nullptr;
  PyObject* next_samples = nullptr;
  if (PyArg_ParseTuple(arguments, "yOOO", &path, &model, &flags, &next_samples) == 0)
    throw Raised();
  Settings settings = settings_for_conversion(flags, next_samples != Py_None);
  settings.options.progress = check_signals;
  const auto bytes_given = model == Py_None ? std::nullopt : std::optional(Bytes(view_of(model)));
  Object held = own(PyList_New(0));
  SampleFiles samples;
  samples.source = [&](View<TensorDescription> /*inputs*/) {
    const Locked lock;
    held = own(PyObject_CallNoArgs(next_samples));
    std::vector<SampleArray> arrays;
    for_each_item(held.get(), [&](PyObject* tuple) { arrays.push_back(array_of(tuple)); });
    return arrays;
  };
  BytesSink sink;
  std::string report = "{}";
  std::vector<std::string> warnings;
  std::vector<std::string> errors;
  {
    const Unlocked unlock;
    Job job(std::move(settings), std::filesystem::u8path(path), bytes_given);
    job.use_report();
    if (next_samples != Py_None) job.use_samples(samples);
    if (job.settings().dumps_ir) job.dump_ir_to(print_in_python);
    JobWriter writer(job);
    if (writer.wraps_tflite()) {
      writer.wrap_tflite();
    } else {
      const Result<Model> result = writer.convert(&sink);
      report = job.report();
      if (!result && report == "null\n") throw std::bad_alloc();
      writer.commit(result);
      warnings = writer.warnings(result);
      errors = job.errors(result);
    }
  }
  const Object lines = own(text_of({{"warnings", warnings}, {"errors", errors}}));
  return Py_BuildValue("OsO", sink.bytes.get(), report.c_str(), lines.get());
}

template <class T>
nlohmann::json by_name(const std::vector<Named<T>>& settings) {
  nlohmann::json object = nlohmann::json::object();
  for (const auto& [name, value] : settings) object[name] = value;
  return object;
}

/// What the check must know of the flags, as JSON.
PyObject* resolve(PyObject* flags) {
  const Settings settings = settings_for_check(flags);
  const Options& options = settings.options;
  nlohmann::json signatures = nlohmann::json::array();
  for (const auto& [name, sizes] : options.signatures)
    signatures.push_back(nlohmann::json::array({name, by_name(sizes)}));
  const nlohmann::json resolved{
      {"shape", by_name(options.shapes)},
      {"dim", by_name(options.dims)},
      {"value", by_name(options.values)},
      {"batch", options.batch ? nlohmann::json(*options.batch) : nlohmann::json()},
      {"signatures", signatures},
      {"outputs", options.outputs},
      {"target", detail::Backends::of(options.target).name},
      {"has_samples", !settings.samples.empty()},
      {"other_interface", settings.task.task != Task::None ? "--task"
                          : !options.inputs.empty()        ? "--inputs"
                          : options.split_outputs          ? "--split-outputs"
                          : options.fixed_nms              ? "--fixed-nms"
                          : settings.folds_normalization   ? "--fold-normalization"
                          : settings.reads_audio_options   ? "--audio"
                          : settings.new_tokens            ? "--generate"
                          : options.kv_cache               ? "--kv-cache"
                                                           : ""}};
  return text_of(resolved);
}

std::vector<Path> paths_of(PyObject* list) {
  std::vector<Path> paths;
  for (const std::string& text : texts_of(list)) paths.push_back(std::filesystem::u8path(text));
  return paths;
}

/// For the files that the check writes. It reads what the conversion does, and others.
PyObject* check_paths(PyObject* arguments) {
  const char* model = nullptr;
  PyObject* flags = nullptr;
  PyObject* others = nullptr;
  PyObject* outputs = nullptr;
  if (PyArg_ParseTuple(arguments, "yOOO", &model, &flags, &others, &outputs) == 0) throw Raised();
  std::vector<Path> inputs =
      Job(settings_for_check(flags), std::filesystem::u8path(model)).inputs();
  for (const Path& path : paths_of(others)) inputs.push_back(path);
  check_outputs(paths_of(outputs), inputs);
  return Py_BuildValue("");
}

/// Gives the keyword's flag, and its default if it is a switch, else None.
PyObject* flag_of(PyObject* name) {
  static const std::vector<Keyword> kKeywords = python_keywords();
  for (const Keyword& keyword : kKeywords) {
    if (keyword.name != view_of(name)) continue;
    PyObject* const state = keyword.default_state.value_or(false) ? Py_True : Py_False;
    return Py_BuildValue("sO", keyword.flag.c_str(), keyword.default_state ? state : Py_None);
  }
  throw Failure("there is no option " + std::string(view_of(name)), Failure::kWrongUsage);
}

PyObject* run_command(PyObject* arguments) {
  clean_up_on_interrupt();
  return PyLong_FromLong(run(texts_of(arguments)));
}

void raise(PyObject* type, const char* text) {
  PyObject* message = PyUnicode_DecodeFSDefault(text);
  if (message) PyErr_SetObject(type, own(message).get());
}

template <PyObject* (*kFunction)(PyObject*)>
PyObject* with_python_errors(PyObject* /*module*/, PyObject* argument) {
  try {
    return kFunction(argument);
  } catch (const Raised&) {
    return nullptr;
  } catch (const Failure& failure) {
    raise(failure.status == Failure::kWrongUsage ? PyExc_ValueError : PyExc_OSError,
          failure.what());
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    raise(PyExc_RuntimeError, error.what());
  }
  return nullptr;
}

PyMethodDef functions[] = {
    {"convert", with_python_errors<convert_model>, METH_VARARGS, nullptr},
    {"resolve", with_python_errors<resolve>, METH_O, nullptr},
    {"check_outputs", with_python_errors<check_paths>, METH_VARARGS, nullptr},
    {"flag_of", with_python_errors<flag_of>, METH_O, nullptr},
    {"run", with_python_errors<run_command>, METH_O, nullptr},
    {}};
PyModuleDef definition{
    PyModuleDef_HEAD_INIT, "_native", nullptr, 0, functions, nullptr, nullptr, nullptr, nullptr};

}  // namespace

PyMODINIT_FUNC
PyInit__native() {  // NOLINT(bugprone-reserved-identifier, readability-identifier-naming)
  PyObject* module = PyModule_Create(&definition);
  if (module) PyModule_AddStringConstant(module, "version", ONNX2LITE_VERSION_STRING);
  return module;
}
