# The tests only run these, and optimizing them takes minutes.
foreach name : ['minimal', 'few_operators', 'own_operator']
  executable(name, name + '.cpp', dependencies: onnx2lite_dep, override_options: ['optimization=0'])
endforeach
