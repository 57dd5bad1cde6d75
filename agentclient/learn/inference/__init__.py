"""The uses of a trained policy: actions, evaluations, videos, datasets and ONNX models."""
