foreach name : ['minimal', 'few_operators', 'own_operator']
  executable(name, name + '.cpp', dependencies: onnx2lite_dep)
endforeach
