"""Exports well-known networks from PyTorch, to ONNX and with litert-torch, for the other scripts.

It runs in an environment of its own: pip install litert-torch timm transformers onnx onnxscript
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import timm
import torch
import transformers

IMAGE = (1, 3, 224, 224)


def dinov2() -> Any:
    return transformers.AutoModel.from_pretrained("facebook/dinov2-small")


# Weights do not change the speed, so only those that are also quantized are trained ones.
NETWORKS: dict[str, Callable[[], Any]] = {
    "resnet18": partial(timm.create_model, "resnet18.a1_in1k", pretrained=True),
    "dinov2_small": dinov2,
    "mobilenet_v2": partial(timm.create_model, "mobilenetv2_100"),
    "efficientnet_b0": partial(timm.create_model, "efficientnet_b0"),
    "convnext_atto": partial(timm.create_model, "convnext_atto"),
    "deit_tiny": partial(timm.create_model, "deit_tiny_patch16_224"),
    "mobilevit_xxs": partial(timm.create_model, "mobilevit_xxs"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=list(NETWORKS))
    parser.add_argument("--litert-torch", action="store_true", help="also write NAME.tflite")
    arguments = parser.parse_args()
    arguments.folder.mkdir(exist_ok=True)
    for name in arguments.names:
        torch.manual_seed(0)
        network, image = NETWORKS[name]().eval(), torch.rand(IMAGE)
        # An untrained residual branch ends in gains of 0, and a converter may drop it.
        for parameter in network.parameters():
            if not parameter.any():
                torch.nn.init.uniform_(parameter, 0.1, 0.5)
        path = arguments.folder / f"{name}.onnx"
        torch.onnx.export(network, (image,), path, input_names=["image"], external_data=False)
        if arguments.litert_torch:
            import litert_torch

            wrapped = litert_torch.to_channel_last_io(network, args=[0]).eval()
            converted = litert_torch.convert(wrapped, (image.permute(0, 2, 3, 1).contiguous(),))
            converted.export(str(path.with_suffix(".tflite")))


if __name__ == "__main__":
    main()
