// Lists of operators and passes. What a list does not name is not compiled.
#pragma once

#include <type_traits>
#include <utility>

namespace onnx2lite {
namespace detail {

template <class T>
struct Tag {};

template <std::size_t kPosition, class T>
struct Listed : Tag<T> {};

template <class Positions, class... List>
struct Members;
template <std::size_t... kPositions, class... List>
struct Members<std::index_sequence<kPositions...>, List...> : Listed<kPositions, List>... {};

// Clang takes no fold expression over more than 256 types.
template <class T, class... List>
inline constexpr bool kIsAmong =
    std::is_base_of_v<Tag<T>, Members<std::index_sequence_for<List...>, List...>>;

template <class... List>
constexpr bool are_distinct() {
  using All = Members<std::index_sequence_for<List...>, List...>;
  // A base that is there twice is ambiguous.
  const bool is_once[] = {std::is_convertible_v<All*, Tag<List>*>..., true};
  bool all = true;
  for (const bool once : is_once) all = all && once;
  return all;
}

template <class... Lists>
struct Joined;

template <class List>
struct Joined<List> {
  using Type = List;
};

template <template <class...> class List, class... A, class... B, class... Rest>
struct Joined<List<A...>, List<B...>, Rest...> : Joined<List<A..., B...>, Rest...> {};

template <class List, class Removed>
struct Difference;

template <template <class...> class List, class... A, class... B>
struct Difference<List<A...>, List<B...>>
    : Joined<List<>, std::conditional_t<kIsAmong<A, B...>, List<>, List<A>>...> {};

template <class First, class... Rest>
struct Union {
  using Type = First;
};

template <class A, class B, class... Rest>
struct Union<A, B, Rest...>
    : Union<typename Joined<A, typename Difference<B, A>::Type>::Type, Rest...> {};

}  // namespace detail

/// The operators that a converter knows, such as `OpSet<ops::Conv, ops::Relu>`.
template <class... Ops>
struct OpSet {
  static_assert(detail::are_distinct<Ops...>(),
                "onnx2lite: an operator is listed twice; Join<> drops repeats");
};

/// The passes that a converter runs, in order.
template <class... List>
struct Passes {
  static_assert(detail::are_distinct<List...>(),
                "onnx2lite: a pass is listed twice; Join<> drops repeats");
};

/// Several OpSets, or several Passes, as one. Of repeats the first stays.
template <class... Lists>
using Join = typename detail::Union<Lists...>::Type;

/// The first list less the members of the second.
template <class List, class Removed>
using Without = typename detail::Difference<List, Removed>::Type;

}  // namespace onnx2lite
