from collections.abc import Callable

version: str

def convert(
    path: bytes,
    model: bytes | None,
    flags: list[bytes],
    next_samples: Callable[[], list[tuple[str, int, list[int], bytes]]] | None,
    /,
) -> tuple[bytes | None, str]: ...
def run(arguments: list[bytes], /) -> int: ...
