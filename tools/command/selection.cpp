// Finds the selection by converting the models again and again, each time with less.
#include "selection.hpp"

#include <list>

#include "failure.hpp"
#include "job.hpp"
#include "listings.hpp"
#include "onnx2lite/driver/pass_table.hpp"
#include "selection_text.hpp"
#include "tables.hpp"

namespace onnx2lite::command {
namespace {

using detail::OpEntry;
using detail::PassEntry;

/// A converter to try.
struct Candidate {
  std::vector<OpEntry> ops;
  std::vector<PassEntry> passes;  ///< With those that every converter has.
  std::vector<std::string> rules;
};

std::string_view as_text(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// With the sizes of its arena, by which a device that converts it then runs it.
std::size_t hash_of(const Model& model) {
  std::size_t hash = std::hash<std::string_view>()(as_text(model.bytes));
  for (const std::uint64_t size : model.arena.value_or(ArenaSize()).by_kernels)
    hash = hash * 31 + static_cast<std::size_t>(size);
  return hash;
}

/// What it makes of the models.
struct Outcome final : detail::Observer {
  void observe(detail::Graph& graph, const Model& model) override {
    files.push_back(hash_of(model));
    for (const Warning& warning : graph.conversion.warnings) warnings.push_back(warning.code);
    rewrites += graph.conversion.rewrite_count;
    // The number of tokens in a cache is open too, though no signature may be left with it.
    has_open_sizes |= graph.conversion.has_own_cache;
    for (const detail::Signature& signature : graph.conversion.module.signatures)
      has_open_sizes |= signature.graph->symbols.count > 0;
  }

  bool has_files_of(const Outcome& other) const { return !is_refused && files == other.files; }

  bool is_refused = false;
  std::vector<std::size_t> files;  ///< Their hashes.
  std::vector<WarningCode> warnings;
  std::int64_t rewrites = 0;
  bool has_open_sizes = false;
};

class Trials {
 public:
  explicit Trials(const Settings& settings) {
    for (const std::string& path : settings.models)
      jobs_.emplace_back(settings, std::filesystem::u8path(path));
  }

  /// With the models that `other` has read, and with samples that are yet to run.
  Trials(const Settings& settings, const Trials& other) {
    auto path = settings.models.begin();
    for (const Job& job : other.jobs_)
      jobs_.emplace_back(settings, std::filesystem::u8path(*path++), job.model());
  }

  /// As the command converts them, with its self-check. A Failure if one is refused.
  Outcome run_command() {
    Outcome outcome;
    auto path = jobs_.front().settings().models.begin();
    for (Job& job : jobs_) {
      const std::string which = jobs_.size() > 1 ? printable(*path++) + ": " : "";
      const Result<Model> result = job.run(nullptr);
      if (!result) throw Failure(which + job.errors(result).front());
      outcome.files.push_back(hash_of(*result));
    }
    return outcome;
  }

  /// Only the first conversion of a model runs the samples, and warns of what they show.
  Outcome run(const Candidate& candidate) {
    Outcome outcome;
    for (Job& job : jobs_) {
      Options options = job.options();
      options.self_check = false;
      options.observer = &outcome;
      for (const RuleEntry& rule : rules_) {
        if (std::count(candidate.rules.begin(), candidate.rules.end(), rule.name) == 0)
          options.debugging.disabled_rules.emplace_back(rule.name);
      }
      outcome.is_refused =
          !detail::Driver(options).run(job.model(), nullptr, candidate.ops, candidate.passes);
      if (outcome.is_refused) break;
    }
    return outcome;
  }

  /// All that could matter to these models and their target.
  Candidate everything() {
    Candidate all;
    for (const OpEntry& op : all_ops()) {
      if (op.info->op_type == detail::kAnyOperator || mentions(op.info->op_type))
        all.ops.push_back(op);
    }
    for (const PassEntry& pass : all_passes()) {
      if (pass.name == "AudioFrontEnd" && !options().audio) continue;
      if (pass.name.rfind("Task", 0) == 0 && !options().task) continue;
      const bool checks = pass.name == "SelfCheck" || pass.name == "KeepImportedGraph";
      const bool is_for_cache = pass.name == "KvCache" || pass.name == "SplitSignatures" ||
                                pass.name == "SingleTokenPrefill";
      const bool runs = (pass.targets & detail::Backends::bit_of(options().target)) != 0;
      if (runs && !checks && (options().kv_cache || !is_for_cache)) all.passes.push_back(pass);
    }
    for (const RuleEntry& rule : rules_) all.rules.emplace_back(rule.name);
    return all;
  }

  const Options& options() { return jobs_.front().options(); }

 private:
  bool mentions(std::string_view text) const {
    return detail::any_of(jobs_, [&](const Job& job) {
      return detail::any_of(job.models(), [&](Bytes model) {
        return as_text(model).find(text) != std::string_view::npos;
      });
    });
  }

  std::list<Job> jobs_;
  std::vector<RuleEntry> rules_ = all_rules();
};

/// Drops each of the entries from `first` to `last` without which `is_same` still holds. Most are
/// not needed, so it tries many at once.
template <class Entry, class Predicate>
void drop_unneeded(std::vector<Entry>& entries, std::ptrdiff_t first, std::ptrdiff_t last,
                   const Predicate& is_same) {
  const std::vector<Entry> before = entries;
  entries.erase(entries.begin() + first, entries.begin() + last);
  if (is_same()) return;
  entries = before;
  if (last - first < 2) return;
  drop_unneeded(entries, (first + last) / 2, last, is_same);
  drop_unneeded(entries, first, (first + last) / 2, is_same);
}

template <class Entry, class Predicate>
void drop_unneeded(std::vector<Entry>& entries, const Predicate& is_same) {
  drop_unneeded(entries, 0, static_cast<std::ptrdiff_t>(entries.size()), is_same);
}

bool is_core(const PassEntry& pass) { return pass.kind == PassEntry::Kind::Core; }

Candidate least_of(Candidate candidate, Trials& trials, const Outcome& wanted) {
  const auto core_count = [&] {
    return std::count_if(candidate.passes.begin(), candidate.passes.end(), is_core);
  };
  const auto is_same = [&, all = core_count()] {
    if (core_count() != all) return false;
    const Outcome outcome = trials.run(candidate);
    return outcome.has_files_of(wanted) && outcome.warnings == wanted.warnings;
  };
  drop_unneeded(candidate.ops, is_same);
  drop_unneeded(candidate.passes, is_same);
  for (PassEntry& pass : candidate.passes) {
    if (pass.name != detail::passes::Fuse::name) continue;
    const PassEntry whole =
        std::exchange(pass, detail::pipeline::entry_of<detail::passes::FuseLayers>());
    if (!is_same()) pass = whole;
  }
  // A cut cannot leave out every rule, so only those go that never apply.
  drop_unneeded(candidate.rules, [&, rewrites = trials.run(candidate).rewrites] {
    const Outcome outcome = trials.run(candidate);
    return outcome.has_files_of(wanted) && outcome.rewrites == rewrites;
  });
  return candidate;
}

std::vector<std::string> optional_headers(const Settings& settings) {
  std::vector<std::string> headers;
  if (settings.options.kv_cache) headers.emplace_back("language");
  if (settings.reads_audio_options) headers.emplace_back("audio");
  if (settings.has_metadata()) headers.emplace_back("task");
  if (settings.samples.empty()) return headers;
  const bool is_saved = lower_case_extension(std::filesystem::u8path(settings.samples)) == ".json";
  headers.emplace_back(is_saved ? "calibration_json" : "calibration");
  return headers;
}

/// What stands for an optional header in the single one.
std::string macro_of(const std::string& header) {
  return header == "language"      ? "ONNX2LITE_WITH_LANGUAGE"
         : header == "audio"       ? "ONNX2LITE_WITH_AUDIO"
         : header == "task"        ? "ONNX2LITE_WITH_TASK"
         : header == "calibration" ? "ONNX2LITE_WITH_CALIBRATION"
                                   : "ONNX2LITE_WITH_JSON";
}

}  // namespace

Selection smallest_selection(const Settings& settings) {
  if (settings.models.empty()) throw Failure("give one model or more", Failure::kWrongUsage);
  Trials trials(settings);
  const Candidate everything = trials.everything();
  const Outcome of_command = trials.run_command();
  Candidate least = least_of(everything, trials, trials.run(everything));
  // The samples may have run on a graph that it takes other passes to make.
  Outcome outcome = Trials(settings, trials).run(least);
  if (!outcome.has_files_of(of_command)) {
    least = everything;
    outcome = Trials(settings, trials).run(least);
  }
  if (!outcome.has_files_of(of_command))
    throw Failure("only the whole converter writes this file; please report that");

  Selection selection;
  for (const OpEntry& op : least.ops) selection.ops.push_back(type_name(*op.info));
  for (const PassEntry& pass : least.passes) {
    if (!is_core(pass)) selection.passes.emplace_back(pass.name);
  }
  selection.rules = least.rules;
  selection.headers = optional_headers(settings);
  Settings completed = settings;
  completed.options = trials.options();
  selection.statements = option_statements(completed);
  selection.has_open_sizes = outcome.has_open_sizes;
  return selection;
}

std::string selection_source(const Selection& selection) {
  std::string macros = selection.has_open_sizes ? "" : "#define ONNX2LITE_FIXED_SIZES\n";
  macros += "#define ONNX2LITE_TERSE  // Messages then give only the node and the error's code.\n";
  std::string includes = "#include <onnx2lite/onnx2lite.hpp>\n";
  for (const std::string& header : selection.headers) {
    const std::string path = "<onnx2lite/" + header + ".hpp>";
    macros.append("#define ").append(macro_of(header)).append("  // For the single header.\n");
    includes.append("#if __has_include(").append(path).append(")\n#include ").append(path);
    includes.append("\n#endif\n");
  }
  const std::string options =
      "\ninline onnx2lite::Options make_options() " + options_body(selection);
  return macros + includes +
         "\nnamespace ops = onnx2lite::ops;\nnamespace passes = onnx2lite::passes;\nusing Ops = " +
         type_list("onnx2lite::OpSet", "", selection.ops) +
         ";\nusing Pipeline = " + type_list("onnx2lite::Passes", "passes::", selection.passes) +
         ";\n" + (selection.statements.empty() ? "" : options);
}

}  // namespace onnx2lite::command
