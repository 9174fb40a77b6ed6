from collections.abc import Callable

version: str

def resolve(flags: list[bytes], /) -> str: ...
def check_outputs(
    model: bytes, flags: list[bytes], other_inputs: list[bytes], outputs: list[bytes], /
) -> None: ...
def flag_of(keyword: bytes, /) -> tuple[str, bool | None]: ...
def convert(
    path: bytes,
    model: bytes | None,
    flags: list[bytes],
    next_samples: Callable[[], list[tuple[str, str, list[int], bytes]]] | None,
    /,
) -> tuple[bytes, str, str]: ...
def run(arguments: list[bytes], /) -> int: ...
