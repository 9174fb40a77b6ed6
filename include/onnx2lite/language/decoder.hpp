// A decoder's files, and what each of their inputs is given in a call.
#pragma once

#include "onnx2lite/analysis/sources.hpp"
#include "onnx2lite/language/decoder_ports.hpp"
#include "onnx2lite/language/model_part.hpp"
#include "onnx2lite/primitives/slice.hpp"

ONNX2LITE_DETAIL_BEGIN

/// What a decoder reads of its encoder. Each part may be missing.
struct Encoding {
  Span<Value> keys_and_values;  ///< One for each of DecoderPorts::encoded.
  Value mask;
  Value hidden_states;

  /// Visits the parts that are there, with their names in a file.
  void for_each(const DecoderPorts& ports, FunctionRef<void(std::string_view, Value&)> visit) {
    for (int i = 0; i < keys_and_values.size(); ++i)
      visit(ports.encoded[i].name, keys_and_values[i]);
    if (mask) visit("encoder_attention_mask", mask);
    if (hidden_states) visit("encoder_hidden_states", hidden_states);
  }
};

class Decoder {
 public:
  struct Feed {
    Value tokens;  ///< int32 [1, length]
    Encoding encoding;
    Dim past = 0;  ///< How many tokens came before.
    /// One for each of DecoderPorts::pasts. The first call of a text has none.
    Span<const Value> pasts = {};
  };

  struct Results {
    Value logits;
    Span<Value> presents;

    /// False if a node was refused.
    explicit operator bool() const { return logits || !presents.empty(); }
  };

  explicit Decoder(Graph& graph)
      : model(open_model(graph, graph.conversion.source->bytes)), ports(graph, model.graph) {
    const Bytes bytes = graph.options().kv_cache->decoder_without_past;
    if (!bytes.empty()) without_past = open_companion(graph, bytes);
    if (has_input("input_ids") && has_input("decoder_input_ids"))
      unsupported(graph, {"the model holds its encoder too; export them as separate files"});
  }

  /// Whether the export has a graph of its own for the first call of a text.
  bool has_first_call() const { return without_past || has_input("use_cache_branch"); }

  /// The presents of the caches and states, and the logits if they are wanted.
  Results run(Graph& graph, const Feed& feed, bool wants_logits) {
    Vector<std::string_view> names(graph.arena);
    for (const Past& past : ports.pasts) names.push_back(present_of(graph, past, feed));
    if (wants_logits) names.push_back(ports.logits);
    const Span<Value> outputs = import(graph, feed, names);
    if (outputs.empty()) return {};
    return {wants_logits ? outputs.back() : Value(), outputs.first(ports.pasts.size())};
  }

  /// The keys and values that the first call makes of the encoder's states. None if it is refused.
  Span<Value> project(Graph& graph, const Encoding& encoding) {
    // Nothing gives this tensor, and nothing that is kept may read it.
    const Feed feed{new_tensor(graph, {Type::Int32, {1, 1}}), encoding};
    const Span<Value> results = import(
        graph, feed,
        graph.arena.map(ports.encoded, [&](const Past& p) { return present_of(graph, p, feed); }));
    const Span<bool> is_source = graph.arena.array<bool>(graph.tensor_count);
    for (const Value y : results) is_source[y->id] = true;
    mark_sources(graph, is_source, [](const Node&, int) { return true; });
    if (is_source[feed.tokens->id])
      unsupported(graph, {"the keys and values for the encoder depend on the decoder's tokens, so "
                          "they cannot be computed once"});
    return results;
  }

  /// [1, 1, vocabulary], from the logits of one token.
  Value checked_logits(Value logits) const {
    if (logits.rank() == 0 || !is_float(logits.type()) || logits.size() != logits.dim(-1))
      unsupported(logits.graph(), {"the output ", Quoted{ports.logits}, " is ", logits.shape(),
                                   " for one token, not a list of logits"});
    return reshape(cast(logits, Type::Float32), {1, 1, logits.dim(-1)});
  }

  onnx::Model model;
  DecoderPorts ports;
  std::optional<onnx::Model> without_past;  ///< For the first call, where the files are not merged.
  int64_t positions = 1 << 30;              ///< Fewer, if TrialStep finds a table that ends before.
  bool switches_tables = false;             ///< By the length of the text, as TrialStep finds out.

 private:
  bool has_input(std::string_view name) const {
    return any_of(model.graph.inputs, [&](const auto& input) { return input.name == name; });
  }

  [[noreturn]] static void ask_for_encoder(Graph& graph, std::string_view input) {
    unsupported(graph, {"the input ", Quoted{input},
                        " needs an encoder; give the folder that has all files of the export"});
  }

  onnx::Model& model_for(const Feed& feed) {
    return feed.pasts.empty() && without_past ? *without_past : model;
  }

  std::string_view present_of(Graph& graph, const Past& past, const Feed& feed) {
    const onnx::Model& called = model_for(feed);
    const std::string_view name =
        &called == &model ? past.present : DecoderPorts::present_in(called.graph, past.input->name);
    if (name.empty())
      unsupported(graph, {"no 'present' output gives the input ", Quoted{past.input->name},
                          "; it takes the decoder without a past, or the merged one"});
    return name;
  }

  Span<Value> import(Graph& graph, const Feed& feed, Span<const std::string_view> outputs) {
    const auto given = [&](const onnx::ValueInfo& input) { return stand_in(graph, input, feed); };
    return import_part(graph, model_for(feed), given, outputs);
  }

  /// What a text starts with: no tokens in a cache, and zeros in a state.
  static Value initial(Graph& graph, const Past& past) {
    Shape shape = past.shape;
    for (Dim& dim : shape) dim = dim == -1 ? 0 : dim;
    return full(graph, Type::Float32, shape, 0);
  }

  Value past_for(Graph& graph, std::string_view name, const Feed& feed) const {
    const auto among = [&](Span<const Past> list, Span<const Value> given) {
      for (int i = 0; i < list.size(); ++i) {
        if (list[i].input->name == name) return given.empty() ? initial(graph, list[i]) : given[i];
      }
      return Value();
    };
    if (const Value own = among(ports.pasts, feed.pasts)) return own;
    const Value encoded = among(ports.encoded, feed.encoding.keys_and_values);
    if (encoded && !feed.encoding.hidden_states) ask_for_encoder(graph, name);
    return encoded;
  }

  /// Some exports give the encoder's mask the plain name.
  bool is_encoders_mask(const onnx::ValueInfo& input) const {
    if (input.name != "attention_mask") return input.name == "encoder_attention_mask";
    return has_input("decoder_attention_mask") ||
           (!input.shape.empty() && has_part(input.shape.back().name, "encoder"));
  }

  Value encoded_for(Graph& graph, const onnx::ValueInfo& input, Type type,
                    const Encoding& encoding) const {
    const Value states = encoding.hidden_states;
    if (input.name == "encoder_hidden_states") return states;
    if (!is_encoders_mask(input) || !states) return {};
    return encoding.mask ? cast(encoding.mask, type) : full(graph, type, {1, states.dim(1)}, 1);
  }

  /// A model that was traced for one length may have it baked in.
  static Value with_declared_length(Value x, const onnx::ValueInfo& input) {
    const int64_t declared = input.shape.back().size;
    if (declared >= 0 && x.dim(-1) != declared)
      unsupported(x.graph(), {"the input ", Quoted{input.name}, " has the fixed length ", declared,
                              ", and would get ", x.dim(-1), "; export it with an open one"});
    return x;
  }

  Value stand_in(Graph& graph, const onnx::ValueInfo& input, const Feed& feed) const {
    if (const Value past = past_for(graph, input.name, feed)) return past;
    const Type type = element_type(graph, input.element_type);
    if (const Value encoded = encoded_for(graph, input, type, feed.encoding)) return encoded;
    constexpr std::string_view kPrefix = "decoder_";
    std::string_view name = input.name;
    if (name.substr(0, kPrefix.size()) == kPrefix) name.remove_prefix(kPrefix.size());
    if (name == "use_cache_branch") return pinned_value(graph, input, feed.pasts.empty() ? 0 : 1);
    const int rank = input.shape.size();
    const Dim length = feed.tokens.dim(1);
    const auto places = [&] { return cast(iota(graph, length) + feed.past, type); };
    if (name == "cache_position" && rank == 1) return places();
    if (name == "position_ids" && rank == 2) return unsqueeze(places(), 0);
    // Text has the same position in time, height and width.
    if (name == "position_ids" && rank == 3 && input.shape[0].size > 0)
      return broadcast_to(with_rank(places(), 3), {input.shape[0].size, 1, length});
    if ((name == "input_ids" || name == "tokens") && rank == 2)
      return with_declared_length(cast(feed.tokens, type), input);
    if (name == "attention_mask" && rank == 2)
      return with_declared_length(full(graph, type, {1, feed.past + length}, 1), input);
    if (has_part(name, "encoder")) ask_for_encoder(graph, input.name);
    unsupported(graph, {"with a cache, nothing feeds the input ", Quoted{input.name},
                        "; known are input_ids, attention_mask and position_ids as [batch, "
                        "length], and --value pins a scalar"});
  }
};

ONNX2LITE_DETAIL_END
