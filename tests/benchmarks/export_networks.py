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


class UNet(torch.nn.Module):  # type: ignore[misc]
    """Ronneberger's, with padded convolutions and half his channels."""

    def __init__(self, inputs: int = 3, channels: int = 32, levels: int = 4) -> None:
        super().__init__()
        self.down = two_convolutions(inputs, channels)
        self.inner = UNet(channels, 2 * channels, levels - 1) if levels else None
        self.enlarge = torch.nn.ConvTranspose2d(2 * channels, channels, 2, stride=2)
        self.up = two_convolutions(2 * channels, channels)

    def forward(self, image: Any) -> Any:
        skip = self.down(image)
        if self.inner is None:
            return skip
        coarse = self.inner(torch.nn.functional.max_pool2d(skip, 2))
        return self.up(torch.cat([skip, self.enlarge(coarse)], 1))


def two_convolutions(inputs: int, channels: int) -> Any:
    first, second = (torch.nn.Conv2d(n, channels, 3, padding=1) for n in (inputs, channels))
    return torch.nn.Sequential(first, torch.nn.ReLU(), second, torch.nn.ReLU())


def dinov2() -> Any:
    return transformers.AutoModel.from_pretrained("facebook/dinov2-small")


def segformer() -> Any:
    config = transformers.SegformerConfig(num_labels=150)
    return transformers.SegformerForSemanticSegmentation(config)


# Weights do not change the speed, so only those that are also quantized are trained ones.
NETWORKS: dict[str, Callable[[], Any]] = {
    "resnet18": partial(timm.create_model, "resnet18.a1_in1k", pretrained=True),
    "dinov2_small": dinov2,
    "mobilenet_v2": partial(timm.create_model, "mobilenetv2_100"),
    "efficientnet_b0": partial(timm.create_model, "efficientnet_b0"),
    "convnext_atto": partial(timm.create_model, "convnext_atto"),
    "deit_tiny": partial(timm.create_model, "deit_tiny_patch16_224"),
    "mobilevit_xxs": partial(timm.create_model, "mobilevit_xxs"),
    "mobilenet_v3": partial(timm.create_model, "mobilenetv3_large_100"),
    "segformer_b0": segformer,
    "unet": lambda: torch.nn.Sequential(UNet(), torch.nn.Conv2d(32, 2, 1)),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="+", help=f"any of timm's, or {', '.join(NETWORKS)}")
    parser.add_argument("--litert-torch", action="store_true", help="also write NAME.tflite")
    parser.add_argument("--size", type=int, default=224, help="the image's height and width")
    arguments = parser.parse_args()
    arguments.folder.mkdir(exist_ok=True)
    for name in arguments.names:
        torch.manual_seed(0)
        make = NETWORKS.get(name, partial(timm.create_model, name))
        network, image = make().eval(), torch.rand(1, 3, arguments.size, arguments.size)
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
