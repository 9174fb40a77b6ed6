#include <cstdio>
#include "job.hpp"
#include "failure.hpp"
using namespace onnx2lite; using namespace onnx2lite::command;
int main(int argc, char** argv) try {
  auto s = parse_flags({argv + 1, argv + argc});
  if (!s) return 0;
  InputFile in(s->models[0]); ExternalFiles ext(std::filesystem::absolute(s->models[0]).parent_path());
  s->options.external_data = [&](std::string_view l) { return ext.find(l); };
  if (s->dumps_ir) s->options.dump_ir = [](std::string_view a, std::string_view b) { printf("== %.*s\n%.*s", int(a.size()), a.data(), int(b.size()), b.data()); };
  auto r = convert_with_all(in.bytes(), nullptr, s->options);
  for (auto& w : r.warnings()) fprintf(stderr, "onnx2lite: warning: %.*s\n", int(w.message.size()), w.message.data());
  for (auto& w : r.errors()) fprintf(stderr, "%.*s\n", int(w.message.size()), w.message.data());
  if (!r) return 1;
  OutputFile out(s->output); out.write(r->bytes); out.commit();
} catch (const Failure& f) { fprintf(stderr, "%s\n", f.what()); return f.status; }
