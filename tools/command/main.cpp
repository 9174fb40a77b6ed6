#include "files.hpp"
#include "run.hpp"

#ifdef _WIN32
int wmain(int argc, wchar_t** argv) {
#else
int main(int argc, char** argv) {
#endif
  std::vector<std::string> arguments;
  for (int i = 1; i < argc; ++i) arguments.push_back(std::filesystem::path(argv[i]).u8string());
  onnx2lite::command::reserve_standard_streams();
  onnx2lite::command::clean_up_on_interrupt();
  return onnx2lite::command::run(arguments);
}
