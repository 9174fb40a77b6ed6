// Reads Jinja's expressions, with the precedence of jinja2's parser, and writes them for MiniJinja.
#pragma once

#include "onnx2lite/language/jinja/calls.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace jinja {

/// Jinja fails to add what is undefined or none, and to look into it. Lenient code takes it for the
/// empty text there.
enum class Strictness { AsJinja, Lenient };

class ExpressionTranslator {
 public:
  ExpressionTranslator(TokenStream& tokens, Strictness strictness)
      : tokens_(tokens), strictness_(strictness) {}

  /// Counts one level of the template's nesting for as long as it lives.
  class Level {
   public:
    explicit Level(ExpressionTranslator& translator) : depth_(translator.depth_) {
      if (++depth_ > kDeepest) translator.tokens_.fail_to_translate("what is nested so deeply");
    }
    Level(const Level&) = delete;
    Level& operator=(const Level&) = delete;
    ~Level() { --depth_; }

   private:
    int& depth_;
  };

  /// One expression, or several with commas between them, which make a list.
  Expression tuple() {
    Expression first = conditional();
    if (!tokens_.is_at(",")) return first;
    while (tokens_.skip(",") && !is_at_closing()) first.code += ", " + conditional().code;
    return {"[" + first.code + "]"};
  }

  Expression conditional() {
    Expression value = disjunction();
    while (tokens_.skip("if")) {
      const Level level(*this);
      const std::string code = value.code + " if " + disjunction().code;
      value = checked(grouped(tokens_.skip("else") ? code + " else " + conditional().code : code));
    }
    return value;
  }

  Expression disjunction() {
    const Level level(*this);
    return chain("or", &ExpressionTranslator::conjunction);
  }

  /// After the bar.
  Expression filter(const Expression& subject) {
    const std::string& name = tokens_.take_name();
    return call(Role::Filter, name, subject, tokens_.is_at("(") ? arguments() : Arguments());
  }

  bool is_for_tools = false;  ///< A tag around the present place speaks of tools.

 private:
  /// MiniJinja's parser gives up at 150 levels, and a block or a bracket takes up to three.
  static constexpr int kDeepest = 48;

  using Operand = Expression (ExpressionTranslator::*)();

  bool is_at_any(std::string_view words) const {
    return tokens_.is_at(tokens_.peek().text) && has_word(words, tokens_.peek().text);
  }

  bool is_at_closing() const { return tokens_.is_at_end() || is_at_any(") ] } %} }}"); }

  /// A pattern may repeat an operand and adds brackets, so a chain of them could grow without end.
  Expression checked(Expression value) {
    int depth = depth_;
    bool is_quoted = false;
    for (const char c : value.code) {
      is_quoted ^= c == '\'';
      if (!is_quoted) depth += c == '(' || c == '[' ? 1 : c == ')' || c == ']' ? -1 : 0;
      if (depth > kDeepest) tokens_.fail_to_translate("what is nested so deeply");
    }
    room_ -= static_cast<std::int64_t>(value.code.size());
    if (room_ < 0) tokens_.fail_to_translate("so long a chain of calls");
    return tokens_.is_at_end() ? Expression() : std::move(value);
  }

  /// For an operand that Jinja needs to be defined.
  Expression required(Expression value) {
    const bool may_be_missing = value.kind == Kind::Unknown && value.code != "loop";
    if (strictness_ == Strictness::AsJinja || !may_be_missing) return value;
    return checked(
        grouped("[" + value.code + ", ''] | select('defined') | reject('eq', none) | first"));
  }

  Expression chain(std::string_view operators, Operand operand) {
    Expression first = (this->*operand)();
    if (!is_at_any(operators)) return first;
    while (is_at_any(operators)) {
      first.code.append(" ").append(tokens_.take()).append(" ");
      first.code += (this->*operand)().code;
    }
    return grouped(first.code);
  }

  Expression conjunction() { return chain("and", &ExpressionTranslator::negation); }

  Expression negation() {
    if (!tokens_.skip("not")) return comparison();
    const Level level(*this);
    return grouped("not " + negation().code);
  }

  /// a < b < c compares b twice, as in Python.
  Expression comparison() {
    Expression left = sum();
    std::string code;
    while (is_at_any("== != < <= > >= in") || (tokens_.is_at("not") && tokens_.is_at("in", 1))) {
      code.append(code.empty() ? "" : " and ").append(left.code);
      code.append(tokens_.skip("not") ? " not " : " ").append(tokens_.take()).append(" ");
      left = sum();
      code += left.code;
    }
    return code.empty() ? left : checked(grouped(code));
  }

  Expression sum() {
    const auto escaped = [](const Expression& value) {
      return value.kind == Kind::Markup ? value.code : "python_escape(" + value.code + ")";
    };
    Expression total = concatenation();
    if (!is_at_any("+ -")) return total;
    total = required(std::move(total));
    while (is_at_any("+ -")) {
      const std::string& sign = tokens_.take();
      Expression term = required(concatenation());
      if (total.kind == Kind::Markup || term.kind == Kind::Markup) {
        if (total.kind != Kind::Markup) total.code = escaped(total);
        term = {escaped(term), Kind::Markup};
      }
      total.code.append(" ").append(sign).append(" ").append(term.code);
      if (term.kind == Kind::Markup || total.kind != Kind::Text)
        total.kind = term.kind == Kind::Number ? Kind::Unknown : term.kind;
    }
    return grouped(total.code, total.kind);
  }

  Expression concatenation() {
    Expression first = product();
    if (!tokens_.is_at("~")) return first;
    std::string code = as_text(first);
    while (tokens_.skip("~")) code += " ~ " + as_text(product());
    return grouped(code, Kind::Text);
  }

  Expression product() {
    Expression left = power();
    while (is_at_any("* / // %")) {
      const std::string& sign = tokens_.take();
      left = checked(sign == "%"   ? modulo(left)
                     : sign == "*" ? times(left)
                                   : grouped(left.code + " " + sign + " " + power().code));
    }
    return left;
  }

  /// After the sign. Python repeats a text or a list no times for a negative count.
  Expression times(const Expression& left) {
    return grouped(
        filled("(0 if $1 is iterable and $0 < 0 else $0) * "
               "(0 if $0 is iterable and $1 < 0 else $1)",
               {left, power()}));
  }

  /// After the sign. With a text on its left it formats, which MiniJinja's does not.
  Expression modulo(const Expression& left) {
    if (left.kind == Kind::Text && tokens_.is_at("(")) return with_percents(left, arguments());
    const Expression right = power();
    Expression formatted = with_percents(left, {{"", right}});
    if (left.kind == Kind::Text) return formatted;
    return grouped(filled("$2 if $0 is string else $0 % $1", {left, right, formatted}));
  }

  Expression power() { return chain("**", &ExpressionTranslator::filtered); }

  Expression filtered() {
    for (Expression value = with_sign();;) {
      if (tokens_.skip("|")) {
        value = filter(value);
      } else if (tokens_.skip("is")) {
        value = test(value);
      } else {
        return value;
      }
    }
  }

  Expression with_sign() {
    if (!is_at_any("+ -")) return postfix();
    const Level level(*this);
    // MiniJinja would read -a.b as (-a).b
    if (tokens_.take() == "+") return with_sign();
    const Expression value = with_sign();
    return value.kind == Kind::Number && is_digit(value.code[0]) ? grouped("-" + value.code)
                                                                 : grouped("-(" + value.code + ")");
  }

  Expression test(const Expression& subject) {
    const bool is_negated = tokens_.skip("not");
    const std::string& name = tokens_.take_name();
    const bool is_at_operand = tokens_.peek().kind == Token::kSymbol
                                   ? is_at_any("[ {")
                                   : !tokens_.is_at_end() && !is_at_any("if else and or");
    Arguments given;
    if (tokens_.is_at("(")) {
      given = arguments();
    } else if (is_at_operand) {
      given.push_back({"", postfix()});
    }
    const Expression result = call(Role::Test, name, subject, given);
    return is_negated ? grouped("not " + result.code) : result;
  }

  Expression call(Role role, const std::string& name, const Expression& subject,
                  const Arguments& given) {
    std::optional<Expression> result = translated_call(role, name, subject, given);
    if (result) return checked(std::move(*result));
    if (is_for_tools && has_word(kFailingInTransformers, name))
      return {"raise_exception('neither Transformers nor LiteRT-LM has " + name + "')"};
    const char* noun = role == Role::Method ? "method" : role == Role::Filter ? "filter" : "test";
    tokens_.fail_to_translate(std::string("this use of the ") + noun + " '" + name + "'");
    return {};
  }

  /// Calls `read` for each of the items up to the closing bracket.
  template <class Read>
  void read_items(std::string_view closing, Read read) {
    while (!is_at_closing()) {
      read();
      if (!tokens_.skip(",")) break;
    }
    tokens_.expect(closing);
  }

  Arguments arguments() {
    Arguments given;
    tokens_.expect("(");
    read_items(")", [&] {
      if (is_at_any("* **")) tokens_.fail_to_translate("arguments that * unpacks");
      const std::string keyword = tokens_.is_at("=", 1) ? tokens_.take_name() : "";
      tokens_.skip("=");
      given.push_back({keyword, conditional()});
    });
    return given;
  }

  Expression postfix() {
    for (Expression value = primary();;) {
      if (tokens_.skip(".")) {
        value = member(required(std::move(value)));
      } else if (tokens_.skip("[")) {
        value = subscript(required(std::move(value)));
      } else if (tokens_.is_at("(")) {
        value = {std::move(value.code) + code_of(arguments())};
      } else {
        return value;
      }
    }
  }

  Expression member(Expression object) {
    if (tokens_.peek().kind == Token::kNumber)
      return {std::move(object.code) + "[" + tokens_.take() + "]"};
    const std::string& name = tokens_.take_name();
    if (tokens_.is_at("(")) return call(Role::Method, name, object, arguments());
    return {std::move(object.code) + "." + name};
  }

  Expression subscript(Expression object) {
    const auto bound = [&] { return is_at_any(": ]") ? Expression{"none"} : conditional(); };
    const Expression start = bound();
    if (tokens_.skip("]")) return {std::move(object.code) + "[" + start.code + "]"};
    tokens_.expect(":");
    const Expression stop = bound();
    const Expression step = tokens_.skip(":") ? bound() : Expression{"none"};
    tokens_.expect("]");
    // Backwards, MiniJinja's slice takes a stop of 0 for none, and ends the process if the list is
    // empty (value/ops.rs).
    constexpr std::string_view kForwards = "$0[$1:$2:$3]";
    constexpr std::string_view kEitherWay =
        "$0[$1:$2:$3] if $3 > 0 else ($0 | reverse if $0 is string else $0 | list | reverse | list)"
        "[none if $1 == none else -1 - $1:none if $2 == none else -1 - $2:0 - $3]";
    const bool is_forwards = step.code == "none" || step.kind == Kind::Number;
    return checked(
        grouped(filled(is_forwards ? kForwards : kEitherWay, {object, start, stop, step})));
  }

  Expression primary() {
    if (tokens_.peek().kind == Token::kName) return variable();
    if (tokens_.peek().kind == Token::kNumber) {
      const std::string& digits = tokens_.take();
      return {digits, all_of(digits, is_digit) ? Kind::Number : Kind::Unknown};
    }
    if (tokens_.peek().kind == Token::kString) {
      std::string text;
      while (tokens_.peek().kind == Token::kString) text += tokens_.take();
      return string_literal(text);
    }
    if (tokens_.skip("(")) {
      Expression inner = tokens_.is_at(")") ? Expression{"[]"} : tuple();
      tokens_.expect(")");
      return inner;
    }
    if (!is_at_any("[ {")) tokens_.fail_to_find("an expression");
    const bool is_map = tokens_.take() == "{";
    std::string items;
    read_items(is_map ? "}" : "]", [&] {
      items += conditional().code;
      if (is_map) {
        tokens_.expect(":");
        items += ": " + conditional().code;
      }
      items += ", ";
    });
    return {is_map ? "{" + items + "}" : "[" + items + "]"};
  }

  Expression variable() {
    const bool is_function = has_word("cycler joiner lipsum", tokens_.peek().text);
    if (is_at_any("varargs kwargs") || (is_function && tokens_.is_at("(", 1)))
      tokens_.fail_to_translate("'" + tokens_.peek().text + "'");
    const std::string& name = tokens_.take();
    return {name == "True" ? "true" : name == "False" ? "false" : name == "None" ? "none" : name};
  }

  TokenStream& tokens_;
  Strictness strictness_;
  int depth_ = 0;
  std::int64_t room_ = 1 << 24;  ///< For the code of calls, in bytes.
};

}  // namespace jinja
ONNX2LITE_DETAIL_END
