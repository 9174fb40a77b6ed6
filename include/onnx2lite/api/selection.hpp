// Lists of operators and passes. What a list does not name is not compiled.
#pragma once

#include <type_traits>

namespace onnx2lite {
namespace detail {

template <class T>
struct Tag {};

/// Fails to compile if a type is listed twice.
template <class... List>
struct EachOnce : Tag<List>... {};

// Clang takes no fold expression over more than 256 types.
template <class T, class... List>
inline constexpr bool kIsAmong = std::is_base_of_v<Tag<T>, EachOnce<List...>>;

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
struct OpSet : detail::EachOnce<Ops...> {};

/// The passes that a converter runs, in order.
template <class... List>
struct Passes : detail::EachOnce<List...> {};

/// Several OpSets, or several Passes, as one. Of repeats the first stays.
template <class... Lists>
using Join = typename detail::Union<Lists...>::Type;

/// The first list less the members of the second.
template <class List, class Removed>
using Without = typename detail::Difference<List, Removed>::Type;

}  // namespace onnx2lite
