from collections.abc import Callable

version: str

def resolve(flags: list[bytes], /) -> str: ...
def check_outputs(
    model: bytes, flags: list[bytes], other_inputs: list[bytes], outputs: list[bytes], /
) -> None: ...
def is_flag(name: bytes, /) -> bool: ...
def convert(
    path: bytes,
    model: bytes | None,
    flags: list[bytes],
    next_samples: Callable[[], list[tuple[str, int, list[int], bytes]]] | None,
    /,
) -> tuple[bytes, str]: ...
def run(arguments: list[bytes], /) -> int: ...
