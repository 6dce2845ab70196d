"""Models of PyTorch, Chainer, TensorFlow and ONNX. docs/import-export.md describes them."""
