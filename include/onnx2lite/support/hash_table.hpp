// Hash tables in the arena. They cannot be iterated, so no order ever depends on a hash.
#pragma once

#include <cstring>
#include <string_view>

#include "onnx2lite/support/arena.hpp"

ONNX2LITE_DETAIL_BEGIN

class Hasher {
 public:
  Hasher& add(uint64_t word) {
    state_ = (state_ ^ word) * 0x9E3779B97F4A7C15U;
    state_ ^= state_ >> 32;
    return *this;
  }
  Hasher& add_signed(int64_t word) { return add(static_cast<uint64_t>(word)); }

  ONNX2LITE_NOINLINE Hasher& add_bytes(const void* data, std::size_t size) {
    for (std::size_t done = 0; done < size; done += 8) {
      uint64_t word = 0;
      std::memcpy(&word, static_cast<const char*>(data) + done, size - done < 8 ? size - done : 8);
      add(word);
    }
    return add(size);
  }

  uint32_t finish() const { return static_cast<uint32_t>(state_); }

 private:
  uint64_t state_ = 1;
};

/// Pointers by a hash that the caller computes. All tables share this one implementation.
class PointerTable {
 public:
  explicit PointerTable(Arena& arena) : arena_(&arena) {}

  void* find(uint32_t hash, FunctionRef<bool(void*)> matches) const {
    if (slots_.empty()) return nullptr;
    for (uint32_t i = hash; slot(i).item; ++i) {
      if (slot(i).hash == hash && matches(slot(i).item)) return slot(i).item;
    }
    return nullptr;
  }

  void insert(uint32_t hash, void* item) {
    // A small table may be fuller: no search in it is long.
    if (++count_ > slots_.size() / 4 * (slots_.size() <= 256 ? 3 : 2)) {
      const Span<Slot> old = slots_;
      slots_ = arena_->array<Slot>(old.empty() ? 8 : int64_t{old.size()} * 2);
      for (const Slot& entry : old) {
        if (entry.item) place(entry);
      }
      arena_->give_back(old);
    }
    place({item, hash});
  }

  void clear() {
    for (Slot& entry : slots_) entry = {};
    count_ = 0;
  }

  Arena& arena() const { return *arena_; }

 private:
  struct Slot {
    void* item;
    uint32_t hash;
  };

  Slot& slot(uint32_t index) const {
    return slots_[index & static_cast<uint32_t>(slots_.size() - 1)];
  }

  void place(const Slot& entry) {
    uint32_t i = entry.hash;
    while (slot(i).item) ++i;
    slot(i) = entry;
  }

  Arena* arena_;
  Span<Slot> slots_;
  int count_ = 0;
};

template <class T>
class HashSet : public PointerTable {
 public:
  using PointerTable::PointerTable;

  template <class Predicate>
  T* find(uint32_t hash, Predicate matches) const {
    const auto matches_item = [&](void* item) { return matches(*static_cast<T*>(item)); };
    return static_cast<T*>(PointerTable::find(hash, matches_item));
  }

  T* insert(uint32_t hash, T* item) {
    PointerTable::insert(hash, item);
    return item;
  }
};

/// Values by name. The names are not copied, and pointers to values stay valid.
template <class T>
class NameMap {
 public:
  explicit NameMap(Arena& arena) : entries_(arena) {}

  ONNX2LITE_NOINLINE T* find(std::string_view name) const {
    Entry* entry = entries_.find(hash(name), [&](const Entry& e) { return e.name == name; });
    return entry ? &entry->value : nullptr;
  }

  T& operator[](std::string_view name) {
    if (T* value = find(name)) return *value;
    return entries_.insert(hash(name), entries_.arena().make(Entry{name, T{}}))->value;
  }

 private:
  struct Entry {
    std::string_view name;
    T value;
  };

  static uint32_t hash(std::string_view name) {
    return Hasher().add_bytes(name.data(), name.size()).finish();
  }

  HashSet<Entry> entries_;
};

ONNX2LITE_DETAIL_END
