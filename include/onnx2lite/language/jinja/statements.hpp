// Reads a Jinja template, and writes one that the MiniJinja of LiteRT-LM renders alike. Text
// becomes strings, so that neither the rules for white space nor the runtime's own rewriting touch
// it.
#pragma once

#include "onnx2lite/language/jinja/expressions.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace jinja {

class Translator {
 public:
  Translator(std::string_view source, Strictness strictness)
      : tokens_(source), expressions_(tokens_, strictness) {}
  Translator(const Translator&) = delete;
  Translator& operator=(const Translator&) = delete;

  /// Nothing if it cannot be done. cause() then has the line and the reason.
  std::optional<std::string> run() {
    const std::string code = block("").code;
    if (!cause().empty()) return {};
    std::string macros;
    for (const auto& [name, definition] : kMacros) {
      if (code.find(name) != std::string::npos || macros.find(name) != std::string::npos)
        macros.append("{% macro ").append(name).append(definition).append("{% endmacro %}");
    }
    return macros + code;
  }

  const std::string& cause() const { return tokens_.cause(); }

 private:
  struct Block {
    std::string code;
    bool may_jump = false;  ///< By a break or continue of the loop around it.
  };

  /// The runtime has no break or continue. So a jump sets flags of its loop, and what follows is
  /// under a condition.
  std::string loop_flags() const { return "python_loop_" + std::to_string(loop_depth_); }

  /// Up to the tag that begins with one of `ends`, whose word is next.
  Block block(std::string_view ends) {
    const ExpressionTranslator::Level level(expressions_);
    Block all;
    while (!tokens_.is_at_end()) {
      if (tokens_.peek().kind == Token::kText) {
        all.code += "{{ " + string_literal(tokens_.take()).code + " }}";
      } else if (tokens_.skip("{{")) {
        all.code += "{{ " + as_text(expressions_.tuple()) + " }}";
        tokens_.expect("}}");
      } else {
        tokens_.expect("{%");
        if (has_word(ends, tokens_.peek().text)) break;
        const Block one = statement();
        all.code += one.code;
        if (!one.may_jump) continue;
        if (std::exchange(all.may_jump, true)) all.code += "{% endif %}";
        all.code += "{% if not " + loop_flags() + ".skips %}";
      }
    }
    if (all.may_jump) all.code += "{% endif %}";
    return all;
  }

  /// From the end of the tag that opens it.
  Block body(std::string_view ends) {
    const bool was_for_tools = expressions_.is_for_tools;
    expressions_.is_for_tools |= tokens_.tag_mentions("tool");
    tokens_.skip(":");
    tokens_.expect("%}");
    Block inner = block(ends);
    expressions_.is_for_tools = was_for_tools;
    return inner;
  }

  void close(std::string_view end) {
    tokens_.expect(end);
    tokens_.expect("%}");
  }

  /// A body with variables of its own, which no jump may leave.
  std::string scope(std::string_view end) {
    const Block inner = body(end);
    if (inner.may_jump) tokens_.fail_to_translate("a break or continue in this block");
    close(end);
    return "{% with %}" + inner.code + "{% endwith %}";
  }

  Block statement() {
    if (tokens_.skip("if")) return choice();
    if (tokens_.skip("for")) return {loop()};
    if (tokens_.skip("set")) return {assignment()};
    if (tokens_.skip("with")) return bindings();
    if (tokens_.skip("macro")) return {macro()};
    if (tokens_.skip("call")) return {call()};
    if (tokens_.skip("filter")) return {filter()};
    // It only marks the replies for training.
    if (tokens_.skip("generation")) return {scope("endgeneration")};
    if (loop_depth_ > 0 && (tokens_.is_at("break") || tokens_.is_at("continue"))) return jump();
    tokens_.fail_to_translate("the tag '" + tokens_.take_name() + "' here");
    return {};
  }

  Block choice() {
    Block all;
    const auto add = [&](const std::string& tag, std::string_view ends) {
      const Block branch = body(ends);
      all.code.append("{% ").append(tag).append(" %}").append(branch.code);
      all.may_jump |= branch.may_jump;
    };
    add("if " + expressions_.tuple().code, "elif else endif");
    while (tokens_.skip("elif")) add("elif " + expressions_.tuple().code, "elif else endif");
    if (tokens_.skip("else")) add("else", "endif");
    close("endif");
    all.code += "{% endif %}";
    return all;
  }

  /// What is assigned to. MiniJinja takes several names only in brackets.
  std::string target() {
    const ExpressionTranslator::Level level(expressions_);
    std::string code;
    bool is_tuple = false;
    for (;; is_tuple = true) {
      if (tokens_.skip("(")) {
        code += target();
        tokens_.expect(")");
      } else {
        code += tokens_.take_name();
      }
      if (tokens_.skip(".")) code += "." + tokens_.take_name();
      if (!tokens_.skip(",")) return is_tuple ? "(" + code + ")" : code;
      code += ", ";
    }
  }

  std::string loop() {
    std::string head = "{% for " + target();
    tokens_.expect("in");
    // MiniJinja's loop knows neither the length nor the last round of a text.
    head += " in " + expressions_.disjunction().code + " | list";
    if (tokens_.skip("if")) head += " if " + expressions_.conditional().code;
    const bool is_recursive = tokens_.skip("recursive");
    head += is_recursive ? " recursive %}" : " %}";
    ++loop_depth_;
    const std::string flags = loop_flags();
    const Block round = body("else endfor");
    --loop_depth_;
    if (round.may_jump && (is_recursive || tokens_.is_at("else")))
      tokens_.fail_to_translate("a break or continue in a loop that has an else or is recursive");
    // MiniJinja would keep what one round has set for the next.
    std::string code = "{% with %}" + round.code + "{% endwith %}";
    if (round.may_jump) {
      head = "{% set " + flags + " = namespace(ends=false) %}" + head;
      code = "{% if not " + flags + ".ends %}{% set " + flags + ".skips = false %}" + code +
             "{% endif %}";
    }
    if (tokens_.skip("else")) return head + code + "{% else %}" + scope("endfor") + "{% endfor %}";
    close("endfor");
    return head + code + "{% endfor %}";
  }

  Block jump() {
    const bool ends = tokens_.take() == "break";
    tokens_.expect("%}");
    const std::string set = "{% set " + loop_flags();
    return {set + ".skips = true %}" + (ends ? set + ".ends = true %}" : ""), true};
  }

  /// Reads the filters for a block that is captured under this name.
  Expression filtered(Expression value) {
    while (tokens_.skip("|")) value = expressions_.filter(value);
    return value;
  }

  std::string captured(std::string_view end) {
    return "{% set python_block %}" + scope(end) + "{% endset %}";
  }

  std::string assignment() {
    const std::string head = "{% set " + target() + " = ";
    if (!tokens_.skip("=")) {
      const Expression value = filtered({"python_block", Kind::Text});
      return captured("endset") + head + value.code + " %}";
    }
    const Expression value = expressions_.tuple();
    tokens_.expect("%}");
    // In a macro, MiniJinja would not look outside for a name that the same tag sets.
    return "{% set python_value = " + value.code + " %}" + head + "python_value %}";
  }

  std::string filter() {
    const Expression value = filtered(expressions_.filter({"python_block", Kind::Text}));
    return captured("endfilter") + "{{ " + as_text(value) + " }}";
  }

  struct Parameters {
    std::string names;
    std::string defaults;  ///< Set in the body, as MiniJinja's own cannot read other parameters.
  };

  Parameters parameters() {
    Parameters all;
    tokens_.expect("(");
    while (tokens_.peek().kind == Token::kName) {
      const std::string& name = tokens_.take();
      all.names.append(all.names.empty() ? "" : ", ").append(name);
      if (tokens_.skip("=")) {
        all.defaults += filled("{% set $0 = $1 if $0 is undefined else $0 %}",
                               {{name}, expressions_.conditional()});
      }
      if (!tokens_.skip(",")) break;
    }
    tokens_.expect(")");
    return all;
  }

  /// All values are worked out before any name is bound.
  Block bindings() {
    std::string values;
    std::string names;
    for (int k = 0; tokens_.peek().kind == Token::kName; ++k) {
      names += "{% set " + tokens_.take() + " = python_values[" + std::to_string(k) + "] %}";
      tokens_.expect("=");
      values += expressions_.conditional().code + ", ";
      if (!tokens_.skip(",")) break;
    }
    const std::string head = "{% with python_values = [" + values + "] %}" + names;
    const Block inner = body("endwith");
    close("endwith");
    return {head + inner.code + "{% endwith %}", inner.may_jump};
  }

  std::string macro() {
    std::string code = "{% macro " + tokens_.take_name();
    const Parameters given = parameters();
    code += "(" + given.names + ") %}" + given.defaults;
    return code + scope("endmacro") + "{% endmacro %}";
  }

  std::string call() {
    const Parameters given = tokens_.is_at("(") ? parameters() : Parameters();
    const std::string code =
        "{% call(" + given.names + ") " + expressions_.conditional().code + " %}" + given.defaults;
    return code + scope("endcall") + "{% endcall %}";
  }

  TokenStream tokens_;
  ExpressionTranslator expressions_;
  int loop_depth_ = 0;
};

}  // namespace jinja
ONNX2LITE_DETAIL_END
