#include "onnx2lite/onnx/wire.hpp"

#include <vector>

#include "fixture.hpp"

using Raw = std::vector<uint8_t>;

TEST_CASE_FIXTURE(Fixture, "each wire type is read, and unknown fields are passed over") {
  const Raw message{0x08, 0x96, 0x01, 0x15, 0, 0, 0xC0, 0x3F, 0xF9, 0x07, 1,
                    2,    3,    4,    5,    6, 7, 8,    0x1A, 2,    'h',  'i'};
  onnx::Cursor cursor(arena, message);
  CHECK((cursor.next() && cursor.integer() == 150));
  CHECK((cursor.next() && cursor.real() == 1.5F));
  CHECK((cursor.next() && cursor.field() == 127));
  CHECK((cursor.next() && cursor.text() == "hi"));
  CHECK(!cursor.next());
}

TEST_CASE_FIXTURE(Fixture, "repeats may be packed, unpacked or both") {
  const Raw message{0x08, 7,    0x0A, 11,   3,    0xFF, 0xFF, 0xFF,
                    0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0x01};
  CHECK(same_elements(onnx::repeated_integers(arena, message, 1), PerAxis<int64_t>{7, 3, -1}));
}

TEST_CASE_FIXTURE(Fixture, "damaged messages are malformed") {
  const Raw too_long{0x0A, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0x7F};
  for (const Raw& message : {Raw{0x08}, Raw{0x08, 0x80}, Raw{0x0A, 5, 1}, Raw{0x0B}, Raw{0x00, 0},
                             Raw{0x0D, 0, 0, 0, 0}, too_long}) {
    CHECK(!arena.attempt([&] { onnx::integer_field(arena, message, 1); }));
    CHECK(arena.failure().code == ErrorCode::MalformedFile);
  }
}
