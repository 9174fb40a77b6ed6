#include <list>
#include <sstream>

#include "failure.hpp"
#include "job.hpp"
#include "listings.hpp"
#include "onnx2lite/driver/pass_table.hpp"
#include "onnx2lite/passes/fuse/fuse.hpp"
#include "tables.hpp"

namespace onnx2lite::command {
namespace {

using detail::OpEntry;
using detail::OpInfo;
using detail::PassEntry;

std::string type_name(const OpInfo& info) {
  return std::string("ops::")
      .append(detail::namespace_of(info.domain))
      .append(info.op_type == detail::kAnyOperator ? "Custom" : info.op_type);
}

/// Drops each entry without which `is_same` still holds.
template <class Entry, class Predicate>
void drop_unneeded(std::vector<Entry>& entries, Predicate is_same) {
  for (auto i = static_cast<std::ptrdiff_t>(entries.size()); i-- > 0;) {
    const Entry entry = entries.data()[i];
    entries.erase(entries.begin() + i);
    if (!is_same()) entries.insert(entries.begin() + i, entry);
  }
}

struct SizeObserver final : detail::Observer {
  void observe(detail::Graph& graph, const Model& /*model*/) override {
    // The number of tokens in a cache is open too, though no signature may be left with it.
    has_open_sizes |= graph.symbols.count > 0 || graph.conversion.has_own_cache;
  }

  bool has_open_sizes = false;
};

}  // namespace

std::string operator_table() {
  std::vector<OpEntry> entries(all_ops().begin(), all_ops().end());
  std::sort(entries.begin(), entries.end(), [](const OpEntry& a, const OpEntry& b) {
    return type_name(*a.info) < type_name(*b.info);
  });
  std::ostringstream out;
  out << "| Operator | Opsets | Main builtins | Limits |\n|---|---|---|---|\n";
  for (const OpEntry& entry : entries) {
    const OpInfo& info = *entry.info;
    if (info.op_type == detail::kAnyOperator) continue;
    out << "| " << info.op_type << " | ";
    if (*info.domain != '\0') {
      out << info.domain;
    } else {
      out << info.since << "-" << detail::kNewestOpset;
    }
    out << " | " << (*info.builtins != '\0' ? info.builtins : "none") << " | " << info.limits
        << " |\n";
  }
  return out.str();
}

std::string smallest_selection(const Settings& settings) {
  std::list<Job> jobs;
  for (const std::string& path : settings.models)
    jobs.emplace_back(settings, std::filesystem::u8path(path)).options().self_check = false;
  std::vector<OpEntry> ops(all_ops().begin(), all_ops().end());
  std::vector<PassEntry> passes(all_passes().begin(), all_passes().end());
  // Of the files and the warnings. Nothing, and the reason, if a model is refused.
  std::string refusal;
  const auto fingerprint = [&]() -> std::optional<std::vector<std::size_t>> {
    std::vector<std::size_t> hashes;
    for (Job& job : jobs) {
      const Result<Model> result =
          detail::Driver(job.options()).run(job.model(), nullptr, ops, passes);
      if (!result) {
        refusal = result.error().message;
        return std::nullopt;
      }
      hashes.push_back(std::hash<std::string_view>()(
          {reinterpret_cast<const char*>(result->bytes.data()), result->bytes.size()}));
      hashes.push_back(result.warnings().size());
    }
    return hashes;
  };
  // Only the first conversion runs the samples, and warns of what they show.
  if (!settings.samples.empty()) fingerprint();
  const auto wanted = fingerprint();
  if (!wanted) throw Failure(refusal);
  const auto is_unmentioned = [&](const OpEntry& op) {
    return op.info->op_type != detail::kAnyOperator && detail::all_of(jobs, [&](const Job& job) {
             return std::string_view(reinterpret_cast<const char*>(job.model().data()),
                                     job.model().size())
                        .find(op.info->op_type) == std::string_view::npos;
           });
  };
  ops.erase(std::remove_if(ops.begin(), ops.end(), is_unmentioned), ops.end());
  drop_unneeded(ops, [&] { return fingerprint() == wanted; });
  const auto is_core = [](const PassEntry& pass) { return pass.kind == PassEntry::Kind::Core; };
  const auto core_count = [&] { return std::count_if(passes.begin(), passes.end(), is_core); };
  drop_unneeded(passes,
                [&, all = core_count()] { return core_count() == all && fingerprint() == wanted; });
  for (PassEntry& pass : passes) {
    if (pass.name != detail::passes::Fuse::name) continue;
    const PassEntry whole =
        std::exchange(pass, detail::pipeline::entry_of<detail::passes::FuseLayers>());
    if (fingerprint() != wanted) pass = whole;
  }
  SizeObserver sizes;
  for (Job& job : jobs) job.options().observer = &sizes;
  fingerprint();
  passes.erase(std::remove_if(passes.begin(), passes.end(), is_core), passes.end());

  std::ostringstream out;
  out << (sizes.has_open_sizes ? "" : "#define ONNX2LITE_FIXED_SIZES\n")
      << "#define ONNX2LITE_TERSE  // Messages then give only the node and the error's "
         "code.\n"
      << (settings.options.kv_cache ? "#include <onnx2lite/language.hpp>\n" : "")
      << "#include <onnx2lite/onnx2lite.hpp>\n\n";
  out << "namespace ops = onnx2lite::ops;\nnamespace passes = onnx2lite::passes;\nusing Ops = "
         "onnx2lite::OpSet<";
  for (const OpEntry& op : ops) out << (&op == ops.data() ? "" : ", ") << type_name(*op.info);
  out << ">;\nusing Pipeline = onnx2lite::Passes<";
  for (const PassEntry& pass : passes)
    out << (&pass == passes.data() ? "" : ", ") << "passes::" << pass.name;
  out << ">;\n";
  return out.str();
}

}  // namespace onnx2lite::command
