// Jinja's filters and tests and Python's methods, each in the MiniJinja of LiteRT-LM
// (runtime/components/rust/minijinja_template.rs). What is not here is refused.
#pragma once

#include <string_view>

#include "onnx2lite/api/config.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace jinja {

enum class Role { Method, Filter, Test };

/// What is known of a value. Markup is text that escapes whatever is added to it.
enum class Kind { Unknown, Text, Markup, Number };

/// Of several with one name, the first that takes the arguments counts.
struct Form {
  Role role;
  std::string_view names;
  /// With their defaults. One that the pattern does not use may have no other value.
  std::string_view parameters;
  /// $0 is the subject and $1 the first argument. With @ for $, it is made text as Python does it.
  std::string_view pattern;
  Kind result = Kind::Unknown;
};

inline constexpr Form kForms[] = {
    // The runtime has no methods. It rewrites some by regular expressions, which nested brackets,
    // tuples and an index after the call all mislead (runtime/components/prompt_template.cc).
    {Role::Method, "get", "key default=none", "[$0[$1], $2] | select('defined') | first"},
    {Role::Method, "items", "", "$0 | items | list"},
    {Role::Method, "keys", "", "$0 | list"},
    {Role::Method, "values", "", "$0 | items | map('last') | list"},
    {Role::Method, "copy", "", "$0"},
    {Role::Method, "strip", "chars=none", "$0 | trim($1)", Kind::Text},
    {Role::Method, "lstrip", "chars=none", "$0 | lstrip($1)", Kind::Text},
    {Role::Method, "rstrip", "chars=none", "$0 | rstrip($1)", Kind::Text},
    {Role::Method, "split", "sep=none maxsplit=-1", "$0 | split($1, $2) | list"},
    {Role::Method, "rsplit", "sep=none maxsplit=-1",
     "$0 | reverse | split($1 and $1 | reverse, $2) | map('reverse') | reverse | list"},
    {Role::Method, "splitlines", "keepends=false", "$0 | lines"},
    {Role::Method, "partition", "sep",
     "[$0 | split($1) | first, $1 if $1 in $0 else '', ($0 | split($1, 1) | list + [''])[1]]"},
    {Role::Method, "startswith", "prefix", "python_starts($0, $1) != ''"},
    {Role::Method, "endswith", "suffix", "python_ends($0, $1) != ''"},
    {Role::Method, "removeprefix", "prefix", "$0[$1 | length if $0 is startingwith($1) else 0:]",
     Kind::Text},
    {Role::Method, "removesuffix", "suffix",
     "$0[:$0 | length - ($1 | length if $0 is endingwith($1) else 0)]", Kind::Text},
    {Role::Method, "replace", "old new count=-1", "$0 | split($1, $3) | join($2)", Kind::Text},
    {Role::Method, "join", "texts", "$1 | join($0)", Kind::Text},
    {Role::Method, "find", "sub", "$0 | split($1) | first | length if $1 in $0 else -1"},
    {Role::Method, "rfind", "sub",
     "$0 | length - ($0 | reverse | split($1 | reverse) | first ~ $1) | length if $1 in $0 else "
     "-1"},
    {Role::Method, "count", "sub",
     "$0 | split($1) | list | length - 1 if $0 is string else $0 | select('eq', $1) | length"},
    {Role::Method, "isspace", "", "$0 != '' and $0 | trim == ''"},
    {Role::Method, "lower", "", "$0 | lower", Kind::Text},
    {Role::Method, "upper", "", "$0 | upper", Kind::Text},
    {Role::Method, "capitalize", "", "$0 | capitalize", Kind::Text},
    {Role::Method, "title", "", "python_title($0, none)", Kind::Text},

    {Role::Filter, "string", "", "@0", Kind::Text},
    {Role::Filter, "safe", "", "@0", Kind::Markup},
    {Role::Filter, "escape e", "", "python_escape(@0)", Kind::Markup},
    {Role::Filter, "trim", "chars=none", "@0 | trim($1)", Kind::Text},
    {Role::Filter, "lower", "", "@0 | lower", Kind::Text},
    {Role::Filter, "upper", "", "@0 | upper", Kind::Text},
    {Role::Filter, "capitalize", "", "@0 | capitalize", Kind::Text},
    {Role::Filter, "title", "", "python_title(@0, '-({[<')", Kind::Text},
    {Role::Filter, "replace", "old new count=none", "@0 | split(@1, $3) | join(@2)", Kind::Text},
    {Role::Filter, "indent", "width=4 first=false blank=false", "python_indent(@0, $1, $2, $3)",
     Kind::Text},
    {Role::Filter, "join", "d='' attribute=none", "python_join($0, @1)", Kind::Text},
    {Role::Filter, "join", "d='' attribute", "python_join($0 | map(attribute=$2), @1)", Kind::Text},
    // That of Transformers. No filter gives the number of a character, which ensure_ascii needs.
    {Role::Filter, "tojson", "ensure_ascii=false indent=none separators=none sort_keys=false",
     "python_json($0, $2, $3 or [', ' if $2 == none else ',', ': '], $4, '\\n')", Kind::Text},
    // MiniJinja's own takes a default of none for the empty text.
    {Role::Filter, "default d", "default_value='' boolean=false",
     "[$0, $1] | select('defined') | first"},
    {Role::Filter, "default d", "default_value='' boolean=true", "$0 or $1"},
    // To Jinja, what is undefined is empty.
    {Role::Filter, "length count", "", "$0 | default([]) | length", Kind::Number},
    {Role::Filter, "first", "", "$0 | list | first"},
    {Role::Filter, "last", "", "$0 | list | last"},
    {Role::Filter, "items", "", "$0 | default({}) | items | list"},
    {Role::Filter, "list", "", "$0 | list"},
    {Role::Filter, "reverse", "", "$0 | reverse if $0 is string else $0 | list | reverse | list"},
    {Role::Filter, "sort", "reverse=false case_sensitive=false attribute=none",
     "$0 | sort(reverse=$1, case_sensitive=$2, attribute=$3)"},
    {Role::Filter, "dictsort", "case_sensitive=false by='key' reverse=false",
     "$0 | dictsort(case_sensitive=$1, by=$2, reverse=$3)"},
    {Role::Filter, "unique", "case_sensitive=false attribute=none",
     "$0 | unique(case_sensitive=$1, attribute=$2)"},
    {Role::Filter, "min", "", "$0 | sort | first"},
    {Role::Filter, "max", "", "$0 | list | reverse | sort | last"},
    {Role::Filter, "sum", "attribute=none start=0", "$0 | sum + $2"},
    {Role::Filter, "sum", "attribute start=0", "$0 | map(attribute=$1) | sum + $2"},
    {Role::Filter, "batch", "linecount fill_with=none", "$0 | batch($1, $2)"},
    {Role::Filter, "slice", "slices fill_with=none", "$0 | slice($1, $2)"},
    {Role::Filter, "abs", "", "$0 | abs"},
    // MiniJinja's own fails on a text that is no number, or has spaces around it.
    {Role::Filter, "int", "default=0 base=10",
     "$0 | int if $0 is number or $0 is boolean "
     "else python_number($0) | int if python_number($0) else $1"},
    {Role::Filter, "float", "", "$0 | float"},
    // MiniJinja's own rounds a half away from 0, and Python to even.
    {Role::Filter, "round", "precision=0 method='common'",
     "$0 if $0 is integer else ('%.' ~ $1 ~ 'f') | format($0) | float"},

    // The runtime's test for none asks whether a value is undefined.
    {Role::Test, "none", "", "$0 == none"},
    {Role::Test, "number", "", "$0 is number or $0 is boolean"},
    // To MiniJinja none is iterable, and texts, maps and slices are no sequences.
    {Role::Test, "iterable sequence", "", "$0 is iterable and $0 != none"}};

/// Tests that mean the same in both.
inline constexpr std::string_view kCommonTests =
    "defined undefined string mapping boolean integer float true false odd even divisibleby sameas "
    "in eq equalto == ne != lt lessthan < le <= gt greaterthan > ge >=";

/// Filters that map() may name.
inline constexpr std::string_view kMappedFilters =
    "lower upper capitalize trim replace string join tojson first last length list int float abs";

/// Transformers fails on reaching these: its sandbox lets nothing be changed, and it has no such
/// filters. Templates for other servers have them, in their parts for tools.
inline constexpr std::string_view kFailingInTransformers =
    "append extend insert pop remove update setdefault from_json fromjson";

struct Macro {
  std::string_view name;
  std::string_view definition;
};

/// Each comes before those that it calls.
inline constexpr Macro kMacros[] = {
    {"python_starts",
     "(text, starts) %}{% for one in ([starts] if starts is string else starts) %}"
     "{{ 'yes' if text is startingwith(one) }}{% endfor %}"},
    {"python_ends",
     "(text, ends) %}{% for one in ([ends] if ends is string else ends) %}"
     "{{ 'yes' if text is endingwith(one) }}{% endfor %}"},
    // Python begins a word after any character without case, and Jinja only after some.
    {"python_title",
     "(text, breaks) %}{% for one in text %}{% set before = loop.previtem or ' ' %}"
     "{% set is_first = before in breaks or not before | trim if breaks "
     "else before | lower == before | upper %}"
     "{{ one | upper if is_first else one | lower }}{% endfor %}"},
    // The number that Python reads in a text, or nothing. Each piece is digits after a sign.
    {"python_number",
     "(x) %}{% set text = x | trim | lower if x is string else '' %}"
     "{% set all = namespace(are_numbers=true) %}{% for piece in text | split('e', 1) %}"
     "{% set unsigned = piece[1:] if piece[:1] in '+-' else piece %}"
     "{% set digits = unsigned | split('.', 1) | join if loop.first else unsigned %}"
     "{% for run in digits | split('_') if not run or run | trim('0123456789') %}"
     "{% set all.are_numbers = false %}{% endfor %}{% endfor %}"
     "{{ text | replace('_', '') if all.are_numbers }}"},
    {"python_escape",
     "(text) %}{{ text | replace('&', '&amp;') | replace('<', '&lt;') | replace('>', '&gt;') | "
     "replace('\\x27', '&#39;') | replace('\\x22', '&#34;') }}"},
    {"python_indent",
     "(text, width, first, blank) %}{% for line in text | split('\\n') %}"
     "{{ '\\n' if not loop.first }}{% if (first if loop.first else line or blank) %}"
     "{{ width if width is string else ' ' * width }}{% endif %}{{ line }}{% endfor %}"},
    {"python_join",
     "(all, between) %}{% for one in all %}{{ between if not loop.first }}{{ python_str(one) }}"
     "{% endfor %}"},
    {"python_json",
     "(x, indent, separators, sorts, margin) %}"
     "{% if x is iterable and x is defined and x is not string and x != none %}"
     "{% set inner = '' if indent == none "
     "else margin ~ (indent if indent is string else ' ' * indent) %}"
     "{{ '{' if x is mapping else '[' }}"
     "{% for one in (x | sort(case_sensitive=true) if sorts and x is mapping else x) %}"
     "{{ separators[0] if not loop.first }}{{ inner }}"
     "{% if x is mapping %}{{ one | string | tojson }}{{ separators[1] }}{% endif %}"
     "{{ python_json(x[one] if x is mapping else one, indent, separators, sorts, inner) }}"
     "{{ margin if loop.last and indent != none }}{% endfor %}{{ '}' if x is mapping else ']' }}"
     "{% else %}{{ python_float(x) if x is float else x | tojson }}{% endif %}"},
    {"python_str", "(x) %}{{ x if x is string or x is undefined else python_repr(x) }}"},
    {"python_repr",
     "(x) %}{% if x is string %}"
     "{% set quote = '\\x22' if '\\x27' in x and '\\x22' not in x else '\\x27' %}"
     "{{ quote }}{{ x | replace('\\\\', '\\\\\\\\') | replace(quote, '\\\\' ~ quote) | "
     "replace('\\n', '\\\\n') | replace('\\r', '\\\\r') | replace('\\t', '\\\\t') }}{{ quote }}"
     "{% elif x is undefined %}Undefined"
     "{% elif x is boolean or x == none %}{{ x | string | capitalize }}"
     "{% elif x is iterable %}{{ '{' if x is mapping else '[' }}{% for one in x %}"
     "{{ ', ' if not loop.first }}{{ python_repr(one) }}"
     "{{ ': ' ~ python_repr(x[one]) if x is mapping }}{% endfor %}"
     "{{ '}' if x is mapping else ']' }}"
     "{% else %}{{ python_float(x) if x is float else x }}{% endif %}"},
    // Rust writes out all zeros, where Python has an exponent.
    {"python_float",
     "(x) %}{% if x == 0 or (x | abs >= 1e-4 and x | abs < 1e16) %}{{ x }}{% else %}"
     "{% set whole = x | abs | string | split('.') | first %}"
     "{% set all = x | abs | string | replace('.', '') %}{% set digits = all | trim('0') %}"
     "{% set exponent = whole | length - 1 - (all | length - all | lstrip('0') | length) %}"
     "{{ '-' if x < 0 }}{{ digits[0] }}{{ '.' if digits[1:] }}{{ digits[1:] }}"
     "{{ 'e-' if exponent < 0 else 'e+' }}{{ '0' if exponent | abs < 10 }}{{ exponent | abs }}"
     "{% endif %}"}};

/// The runtime searches the whole template for these, also its text, and rewrites them or takes
/// them for a request (runtime/components/prompt_template.cc).
inline constexpr std::string_view kSearchedFor[] = {".startswith(",
                                                    ".endswith(",
                                                    ".replace(",
                                                    ".split(",
                                                    ".join(",
                                                    ".lstrip(",
                                                    ".rstrip(",
                                                    ".strip(",
                                                    ".items(",
                                                    "{% generation %}",
                                                    "{% endgeneration %}",
                                                    "is_appending_to_prefill"};

}  // namespace jinja
ONNX2LITE_DETAIL_END
